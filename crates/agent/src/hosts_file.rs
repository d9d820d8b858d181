//! The text of `/etc/hosts`.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use drover_wire::NamedAddress;

pub const PATH: &str = "/etc/hosts";

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split('#').next().unwrap_or_default().split_ascii_whitespace()
}

/// The addresses of each name, which is in lower case.
pub fn parse(text: &str) -> HashMap<String, Vec<IpAddr>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    for mut words in text.lines().map(words) {
        let Some(address) = words.next().and_then(|word| word.parse().ok()) else { continue };
        words.for_each(|name| all.entry(name.to_ascii_lowercase()).or_default().push(address));
    }
    all
}

/// The resolver would return every address that a name has, so the added names lose their old ones.
pub fn with(added: &[NamedAddress], text: &str) -> String {
    let names: HashSet<_> = added.iter().map(|it| it.name.to_ascii_lowercase()).collect();
    let is_replaced = |name: &str| names.contains(&name.to_ascii_lowercase());
    let mut lines = Vec::new();
    for line in text.lines() {
        match Vec::from_iter(words(line).filter(|word| !is_replaced(word))) {
            kept if kept.len() == words(line).count() => lines.push(line.to_owned()),
            kept if kept.len() > 1 => lines.push(kept.join(" ")),
            _ => {}
        }
    }
    lines.extend(added.iter().map(|it| format!("{} {}", it.address, it.name)));
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_names_replace_their_old_addresses_and_the_rest_stays() {
        let added = [NamedAddress { name: "n1".into(), address: [10, 0, 0, 1].into() }];
        let text =
            with(&added, "# n1\n127.0.0.1\tlocalhost\n127.0.1.1 N1 old # n1\n10.0.0.9 n1\n10.0.0.2 n10");
        assert_eq!(text, "# n1\n127.0.0.1\tlocalhost\n127.0.1.1 old\n10.0.0.2 n10\n10.0.0.1 n1\n");
        assert_eq!(parse(&text)["n1"], [added[0].address]);
    }
}
