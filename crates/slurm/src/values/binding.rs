//! The values of `--cpu-bind`, `--mem-bind` and `--tres-bind`.

use drover_model::limits::MAX_BINDING_BYTES;
use drover_model::{
    CpuBinding, CpuLevel, CpuRule, GPU, GpuBinding, GpuRule, IndexSet, MemoryBinding, MemoryRule, SHARD,
    TaskList,
};

use super::{number, strip_word};

/// Words with commas between, where a word that takes a list keeps the entries that follow it.
fn words(text: &str) -> Vec<&str> {
    let is_entry = |item: &str| {
        let first = item.split('*').next().unwrap_or_default();
        first.starts_with(|c: char| c.is_ascii_digit()) || first.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let (mut words, mut start, mut end) = (Vec::new(), 0, 0);
    let mut has_list = false;
    for item in text.split(',') {
        if !(has_list && is_entry(item)) {
            words.push(text[start..end].trim_end_matches(','));
            (start, has_list) = (end, item.contains([':', '=']));
        }
        end = (end + item.len() + 1).min(text.len());
    }
    words.push(text[start..].trim_end_matches(','));
    words.retain(|word| !word.is_empty());
    words
}

fn hexadecimal(text: &str) -> Option<IndexSet> {
    let digits = Some(strip_word(text, "0x").unwrap_or(text)).filter(|digits| !digits.is_empty())?;
    let mut set = IndexSet::default();
    for (digit, place) in digits.chars().rev().zip(0..) {
        let digit = digit.to_digit(16)?;
        (0..4).filter(|bit| digit >> bit & 1 == 1).for_each(|bit| set.insert(place * 4 + bit));
    }
    Some(set)
}

/// A set as a hexadecimal mask in lower case, with no prefix.
pub fn mask(set: &IndexSet) -> String {
    let digit = |place: u32| (0..4).filter(|bit| set.contains(place * 4 + bit)).map(|bit| 1 << bit).sum();
    (0..=set.last().unwrap_or(0) / 4).rev().filter_map(|place| char::from_digit(digit(place), 16)).collect()
}

/// Entries such as `3` or `0xf0*4`.
fn task_list(text: &str, is_masks: bool) -> Result<TaskList, String> {
    let (mut numbers, mut masks, mut bytes) = (Vec::new(), Vec::new(), 0_usize);
    for item in text.split(',') {
        let (entry, times) =
            item.split_once('*').map_or((item, Some(1)), |(entry, times)| (entry, number(times)));
        let times: usize =
            times.filter(|&times| times > 0).ok_or_else(|| format!("invalid count in {item}"))?;
        bytes = bytes.saturating_add(times.saturating_mul(entry.len() + 1));
        if bytes > MAX_BINDING_BYTES {
            return Err(format!(
                "the list, written out, is larger than the limit of {MAX_BINDING_BYTES} bytes"
            ));
        }
        let invalid = || format!("Failed to validate number: {entry}");
        if is_masks {
            masks.extend(std::iter::repeat_n(hexadecimal(entry).ok_or_else(invalid)?, times));
        } else {
            let value =
                strip_word(entry, "0x").map_or(number(entry), |hex| u32::from_str_radix(hex, 16).ok());
            numbers.extend(std::iter::repeat_n(value.ok_or_else(invalid)?, times));
        }
    }
    Ok(if is_masks { TaskList::Masks(masks) } else { TaskList::Numbers(numbers) })
}

/// A word such as `map_cpu:1,2` or `mask_cpu=3`, whose `subject` is `cpu`.
fn listed(word: &str, subject: &str, option: &str) -> Result<Option<TaskList>, String> {
    let (name, list) = word.split_once([':', '=']).unwrap_or((word, ""));
    let form = name.to_ascii_lowercase();
    match form.strip_suffix(subject).map(|form| form.trim_end_matches('_')) {
        Some("map" | "mask") if list.is_empty() => {
            Err(format!("missing list for \"--{option}={name}:<list>\""))
        }
        Some(form @ ("map" | "mask")) => task_list(list, form == "mask").map(Some),
        _ => Ok(None),
    }
}

/// Also says whether the obsolete `rank` was passed over.
pub fn cpu_binding(text: &str) -> Result<(CpuBinding, bool), String> {
    let (mut binding, mut has_rank) = (CpuBinding::default(), false);
    for word in words(text) {
        match &*word.to_ascii_lowercase() {
            "q" | "quiet" => binding.verbose = false,
            "v" | "verbose" => binding.verbose = true,
            "rank" => has_rank = true,
            "no" | "none" => binding.rule = Some(CpuRule::Unbound),
            "thread" | "threads" => binding.rule = Some(CpuRule::To(CpuLevel::Thread)),
            "core" | "cores" => binding.rule = Some(CpuRule::To(CpuLevel::Core)),
            "socket" | "sockets" => binding.rule = Some(CpuRule::To(CpuLevel::Socket)),
            "ldom" | "ldoms" => binding.rule = Some(CpuRule::To(CpuLevel::Domain)),
            "rank_ldom" => binding.rule = Some(CpuRule::DomainByRank),
            _ => {
                let cpus = listed(word, "cpu", "cpu-bind")?.map(CpuRule::Cpus);
                let rule = cpus.or(listed(word, "ldom", "cpu-bind")?.map(CpuRule::Domains));
                binding.rule =
                    Some(rule.ok_or_else(|| format!("unrecognized --cpu-bind argument \"{word}\""))?);
            }
        }
    }
    Ok((binding, has_rank))
}

pub fn memory_binding(text: &str) -> Result<MemoryBinding, String> {
    let mut binding = MemoryBinding::default();
    for word in words(text) {
        match &*word.to_ascii_lowercase() {
            "q" | "quiet" => binding.verbose = false,
            "v" | "verbose" => binding.verbose = true,
            "p" | "prefer" => binding.prefer = true,
            "sort" => binding.sort = true,
            "nosort" => binding.sort = false,
            "no" | "none" => binding.rule = Some(MemoryRule::Unbound),
            "local" => binding.rule = Some(MemoryRule::Local),
            "rank" => binding.rule = Some(MemoryRule::ByRank),
            _ => {
                let rule = listed(word, "mem", "mem-bind")?.map(MemoryRule::Domains);
                binding.rule =
                    Some(rule.ok_or_else(|| format!("unrecognized --mem-bind argument \"{word}\""))?);
            }
        }
    }
    Ok(binding)
}

/// One part of `--tres-bind`, such as `gres/gpu:verbose,single:2`, with the name of its resource.
pub fn gres_binding(text: &str) -> Option<(&str, GpuBinding)> {
    let (name, how) = text.strip_prefix("gres/")?.split_once(':')?;
    let (verbose, words): (Vec<_>, Vec<_>) =
        words(how).into_iter().partition(|it| it.eq_ignore_ascii_case("verbose"));
    let [word] = words[..] else { return None };
    let (kind, argument) = word.split_once(':').unwrap_or((word, ""));
    let count = || number(argument).filter(|&count| count > 0);
    let rule = match (&*kind.to_ascii_lowercase(), name) {
        ("none", _) if argument.is_empty() => None,
        ("per_task", SHARD) => Some(GpuRule::ShardsPerTask(count()?)),
        (_, SHARD) => return None,
        ("closest", _) if argument.is_empty() => Some(GpuRule::Closest),
        ("per_task", _) => Some(GpuRule::GpusPerTask(count()?)),
        ("single", _) => Some(GpuRule::TasksPerGpu(count()?)),
        ("map" | "map_gpu", _) => Some(GpuRule::Listed(task_list(argument, false).ok()?)),
        ("mask" | "mask_gpu", _) => Some(GpuRule::Listed(task_list(argument, true).ok()?)),
        _ => return None,
    };
    // Only GPUs are devices, so other resources have nothing to bind.
    Some((
        name,
        GpuBinding { rule: rule.filter(|_| [GPU, SHARD].contains(&name)), verbose: !verbose.is_empty() },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_runs_on_to_the_next_word() {
        assert_eq!(words("v,mask_cpu:0x3,c,F0*2,cores,,q"), ["v", "mask_cpu:0x3,c,F0*2", "cores", "q"]);
        assert_eq!(words("é,map_cpu=1,"), ["é", "map_cpu=1"]);
    }

    #[test]
    fn masks_may_be_of_any_width() {
        let wide = format!("8{}1", "0".repeat(40));
        let set = hexadecimal(&wide).unwrap();
        assert_eq!((set.to_string(), mask(&set)), ("0,167".to_owned(), wide));
    }

    #[test]
    fn a_bad_list_is_refused() {
        for list in ["x", "1*0", "1*", "-1", "4294967296", "0*99999999999999", "1,,2"] {
            assert!(cpu_binding(&format!("map_cpu:{list}")).is_err(), "{list}");
        }
        for text in
            ["gpu:closest", "gres/gpu:verbose", "gres/gpu:single", "gres/gpu:map:a", "gres/shard:closest"]
        {
            assert_eq!(gres_binding(text), None, "{text}");
        }
    }
}
