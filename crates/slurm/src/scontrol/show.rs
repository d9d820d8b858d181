//! The records of `scontrol show`, laid out as Slurm lays them out, stray spaces included.

mod cluster;
mod job;
mod node;
mod reservation;
mod step;
mod topology;

use drover_model::hostlist::{self, HostListError};

pub use cluster::{license, partition, ping};
pub use job::{completing, job};
pub use node::node;
pub use reservation::{reservation, reservation_table};
pub use step::step;
pub use topology::topology;

use super::Style;

/// The lines of one record.
struct Record {
    text: String,
    style: Style,
}

impl Record {
    fn new(style: Style, first_line: String) -> Self {
        Self { text: first_line, style }
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([if self.style.one_liner { " " } else { "\n   " }, line.as_ref()]);
    }

    /// `KEY=VALUE`, unless the value is empty.
    fn line_if_set(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.line(format!("{key}={value}"));
        }
    }

    fn finish(self) -> String {
        self.text + if self.style.one_liner { "\n" } else { "\n\n" }
    }
}

/// One name on each line.
pub fn host_names(list: &str) -> Result<String, HostListError> {
    Ok(hostlist::expand(list)?.iter().flat_map(|name| [name, "\n"]).collect())
}

/// The short form on one line. Repeated names are kept.
pub fn host_list(list: &str, sorted: bool) -> Result<String, HostListError> {
    let mut names = hostlist::expand(list)?;
    if sorted {
        names.sort_by(|a, b| hostlist::natural_order(a, b));
    }
    Ok(hostlist::compress(&names) + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_lists_expand_and_compress() {
        assert_eq!(host_names("a[09-10],b").unwrap(), "a09\na10\nb\n");
        assert_eq!(host_list("n3,n1 n2\ng01,g02", false).unwrap(), "n[3,1-2],g[01-02]\n");
        assert_eq!(host_list("tux2,tux1,tux2,a", true).unwrap(), "a,tux[1-2,2]\n");
    }
}
