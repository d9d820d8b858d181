//! `scontrol --json` and `--yaml`. As in Slurm, a name that is not found gives an empty list.

use std::collections::HashSet;

use drover_api::slurm::views::{jobs, licenses, nodes, partitions, ping, reservations, residents, steps};
use drover_model::{QueueQuery, Refusal};
use drover_slurm::scontrol::{self, Command, Entity, Inquiry, Resident, Subject};
use drover_slurm::{Failure, values};
use drover_wire::Client;

use super::{Printer, Session, warn};

impl Session {
    /// `None` if the command is still to be run in the usual way.
    pub(super) fn run_structured(
        &mut self,
        printer: &Printer,
        command: &Command,
    ) -> Option<Result<(), Failure>> {
        use Subject::*;
        let (subject, id) = match command {
            Command::Ping => return Some(print_ping(printer)),
            Command::Show(Entity::Cluster(subject), id) => {
                (Some(subject), id.as_deref().filter(|id| !id.is_empty()))
            }
            Command::Inquire(Inquiry::Jobs | Inquiry::Steps | Inquiry::Processes(_), _)
            | Command::Mode(_)
            | Command::Cluster(_)
            | Command::Quit => return None,
            _ => (None, None),
        };
        let is_wanted = |name: &str| id.is_none_or(|id| id == name);
        Some(match subject {
            Some(Jobs) => self.print_jobs(printer, id),
            Some(Steps) => self.print_steps(printer, id),
            Some(Nodes) => self.print_nodes(printer, id),
            Some(Partitions) => {
                printer.print(&mut self.client, |call| partitions::list(call, self.style.all, is_wanted))
            }
            Some(Licenses) => printer.print(&mut self.client, |call| licenses::list(call, id)),
            Some(Reservations) => printer.print(&mut self.client, |call| {
                let mut all = call.client.reservations()?;
                all.retain(|it| is_wanted(it.name.as_str()));
                Ok(reservations::list(call, all))
            }),
            Some(Aliases | Config | Topology) | None => {
                warn(&Failure::hint_line("as in Slurm, this command has no JSON or YAML"));
                return None;
            }
        })
    }

    fn print_jobs(&mut self, printer: &Printer, id: Option<&str>) -> Result<(), Failure> {
        let invalid = || scontrol::refused("scontrol_print_job error: ", &Refusal::UnknownJob);
        let job = id.map(|id| values::job_ref(id).ok_or_else(invalid)).transpose()?;
        let views = self.find(jobs::in_full(self.query(job.as_ref()), true))?;
        printer.print(&mut self.client, |call| jobs::list(call, views))
    }

    fn print_steps(&mut self, printer: &Printer, id: Option<&str>) -> Result<(), Failure> {
        let invalid = || scontrol::refused("scontrol_print_step error: ", &Refusal::UnknownJob);
        let (job, number) = id.map(|id| values::step_ref(id).ok_or_else(invalid)).transpose()?.unzip();
        let mut views = self.find(QueueQuery { with_steps: true, ..self.query(job.as_ref()) })?;
        if let Some(number) = number.flatten() {
            views.iter_mut().for_each(|view| view.steps.retain(|step| step.id.number == number));
        }
        printer.print(&mut self.client, |call| steps::list(call, &views))
    }

    fn print_nodes(&mut self, printer: &Printer, list: Option<&str>) -> Result<(), Failure> {
        let names = list.map(super::show::node_names).transpose()?.map(HashSet::<_>::from_iter);
        let mut views = self.nodes()?;
        views.retain(|view| {
            (self.style.future || !view.node.marks.is_future)
                && names.as_ref().is_none_or(|names| names.contains(view.node.name.as_str()))
        });
        printer.print(&mut self.client, |call| nodes::list(call, views))
    }

    /// `None` if the answer is to be given in words: it has no other form, or what was named is not there.
    pub(super) fn print_residents(
        &mut self,
        inquiry: Inquiry,
        all: &[Resident],
    ) -> Option<Result<(), Failure>> {
        let (printer, client) = (self.printer.as_ref()?, &mut self.client);
        Some(match inquiry {
            Inquiry::Jobs => printer.print(client, |_| Ok(residents::jobs(all))),
            Inquiry::Steps => printer.print(client, |_| Ok(residents::steps(all))),
            Inquiry::Processes(named) if named.is_none() || !all.is_empty() => {
                let found = if all.is_empty() { Err(Failure::silent(1)) } else { Ok(()) };
                printer.print(client, |_| Ok(residents::processes(all))).and(found)
            }
            Inquiry::Processes(_) | Inquiry::Process(_) => return None,
        })
    }
}

fn print_ping(printer: &Printer) -> Result<(), Failure> {
    let (host, mut is_answered) = (nix::unistd::gethostname().unwrap_or_default(), false);
    printer.print(&mut Client::from_environment().impatient(), |call| {
        ping::ping(call, &host.to_string_lossy()).inspect(|pings| is_answered = pings.is_answered())
    })?;
    if is_answered { Ok(()) } else { Err(Failure::silent(1)) }
}
