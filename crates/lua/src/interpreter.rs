//! Loads a script, and calls its two functions.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use drover_model::limits::MAX_LUA_MEMORY_BYTES;
use drover_model::{Partition, Refusal, Script};
use drover_slurm::messages::codes;
use mlua::{Function, IntoLua, Lua, Table};

use crate::draft::Draft;
use crate::library::{self, Outside};
use crate::value::Value;
use crate::{Amended, Call, Cluster, Level, Subject, Verdict, records};

const SUBMIT: &str = "slurm_job_submit";
const MODIFY: &str = "slurm_job_modify";

/// `None` once its call is over, for a script that has kept the table.
type SharedDraft = Rc<RefCell<Option<Draft>>>;

/// A script's globals last as long as this does.
pub struct Interpreter {
    lua: Lua,
    slurm: Table,
    outside: Rc<Outside>,
}

/// Runs none of it.
pub fn check_syntax(script: &Script) -> Result<(), String> {
    compile(&Lua::new(), script).map(drop).map_err(describe)
}

fn compile(lua: &Lua, script: &Script) -> mlua::Result<Function> {
    let text = script.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&script.text);
    // A line such as `#!/usr/bin/lua` becomes a comment, which keeps the numbers of the others.
    let text = if text.starts_with(b"#") { [b"--", text].concat() } else { text.to_vec() };
    lua.load(text)
        .set_name(format!("@{}", script.path))
        .set_mode(mlua::chunk::ChunkMode::Text)
        .into_function()
}

fn describe(error: mlua::Error) -> String {
    match error {
        mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => message,
        other => other.to_string(),
    }
}

fn is_out_of_memory(error: &mlua::Error) -> bool {
    match error {
        mlua::Error::CallbackError { cause, .. } => is_out_of_memory(cause),
        other => matches!(other, mlua::Error::MemoryError(_)),
    }
}

impl Interpreter {
    /// Runs the script's top level.
    pub fn load(script: &Script, cluster_name: &str, cluster: Box<dyn Cluster>) -> Result<Self, String> {
        // SAFETY: this adds only the library `debug`, and the script is trusted with its process.
        let (lua, outside) = (unsafe { Lua::unsafe_new() }, Rc::new(Outside::new(cluster)));
        lua.set_memory_limit(MAX_LUA_MEMORY_BYTES).map_err(describe)?;
        let folder = Path::new(&script.path).parent().unwrap_or(Path::new("/")).to_string_lossy();
        let slurm = library::install(&lua, &outside, cluster_name, &folder).map_err(describe)?;
        let returned = compile(&lua, script).and_then(|top| top.call(())).map_err(describe)?;
        let loaded = Self { lua, slurm, outside };
        loaded.end_call();
        if let Some(code) = loaded.code(returned).filter(|code| *code != 0) {
            return Err(format!("{} returned {code} as it was loaded", script.path));
        }
        match [SUBMIT, MODIFY].into_iter().find(|name| loaded.lua.globals().get::<Function>(*name).is_err()) {
            Some(name) => Err(format!("{} must define the function {name}", script.path)),
            None => Ok(loaded),
        }
    }

    pub fn call(&self, call: Call) -> Verdict {
        let outcome = self.judge(call);
        Verdict { remarks: self.end_call(), outcome }
    }

    fn end_call(&self) -> String {
        let mut had_fetched = false;
        for name in library::FETCHED {
            had_fetched |= self.slurm.raw_get::<Table>(name).is_ok();
            let _ = self.slurm.raw_remove(name);
        }
        // The collector does not see how much those records hold.
        if had_fetched {
            let _ = self.lua.gc_collect();
        }
        self.outside.end_call()
    }

    fn code(&self, returned: mlua::Value) -> Option<i32> {
        self.lua.coerce_number(returned).ok()?.map(|code| code as i32)
    }

    fn judge(&self, call: Call) -> Result<Option<Amended>, Refusal> {
        let Call { subject, caller, owner, default_account, partitions } = call;
        let (draft, job) = match subject {
            Subject::Submit(job) => (Draft::of_submission(*job, owner, default_account), None),
            Subject::Modify(job, changes) => {
                (Draft::of_update(&job, changes, owner, default_account), Some(job))
            }
        };
        let (draft, name) = (Rc::new(RefCell::new(Some(draft))), if job.is_some() { MODIFY } else { SUBMIT });
        let returned = self.lua.globals().get::<Function>(name).and_then(|function| {
            let (description, partitions) = (self.description(&draft)?, self.partitions(partitions)?);
            let Some(job) = job else { return function.call((description, partitions, caller.0)) };
            let job = library::record(&self.lua, move |name| records::of_job(&job, name))?;
            function.call((description, job, partitions, caller.0))
        });
        let draft = draft.take();
        // As in Slurm, a script that fails has refused nothing, and its changes so far stand.
        let fault = match returned.map(|returned| self.code(returned)) {
            Ok(Some(0)) => None,
            Ok(Some(code)) => return Err(Refusal::Filtered { code, cause: None }),
            Ok(None) => Some(format!("{name} returned no number")),
            Err(error) if is_out_of_memory(&error) => {
                let _ = self.lua.gc_collect();
                let cause = format!("job_submit.lua needed more than {} MiB", MAX_LUA_MEMORY_BYTES >> 20);
                self.outside.cluster.log(Level::Error, cause.clone());
                return Err(Refusal::Filtered { code: codes::ERROR, cause: Some(cause) });
            }
            Err(error) => Some(describe(error)),
        };
        fault
            .inspect(|fault| self.outside.log(Level::Error, &format!("the request is let through: {fault}")));
        draft.map_or(Ok(None), Draft::finish)
    }

    fn partitions(&self, partitions: Vec<Partition>) -> mlua::Result<Table> {
        let list = self.lua.create_table()?;
        for partition in partitions {
            let (name, outside) = (partition.name.clone(), self.outside.clone());
            let read = move |field: &str| records::of_partition(&partition, &*outside.cluster, field);
            list.raw_set(name.as_str(), library::record(&self.lua, read)?)?;
        }
        Ok(list)
    }

    /// `job_desc`.
    fn description(&self, draft: &SharedDraft) -> mlua::Result<Table> {
        let (shared, outside) = (draft.clone(), self.outside.clone());
        let table = library::readable(&self.lua, move |lua, name| {
            let borrowed = shared.borrow();
            let Some(draft) = borrowed.as_ref() else { return Ok(mlua::Nil) };
            let arguments = || {
                let command = draft.request().command.iter().map(|path| path.as_bytes());
                command.chain(draft.job.arguments.iter().map(|it| &it[..])).map(|it| Value::Text(it.into()))
            };
            match name {
                b"argc" => arguments().count().into_lua(lua),
                b"argv" if arguments().count() > 0 => {
                    lua.create_table_from((0..).zip(arguments()))?.into_lua(lua)
                }
                b"default_qos" => {
                    outside.cluster.default_qos(draft.request().account.as_deref()).into_lua(lua)
                }
                b"environment" => environment(lua, &shared, &outside)?.into_lua(lua),
                name => draft.read(&String::from_utf8_lossy(name)).into_lua(lua),
            }
        })?;
        let (draft, outside) = (draft.clone(), self.outside.clone());
        library::writable(&self.lua, table, move |name, value| {
            let name = String::from_utf8_lossy(name);
            if !draft.borrow_mut().as_mut().is_some_and(|draft| draft.write(&name, value)) {
                outside.log(Level::Error, &format!("setting job_desc.{name} has no effect"));
            }
        })
    }
}

fn environment(lua: &Lua, draft: &SharedDraft, outside: &Rc<Outside>) -> mlua::Result<Table> {
    let shared = draft.clone();
    let read = move |_: &Lua, name: &[u8]| Ok(shared.borrow().as_ref().map(|draft| draft.variable(name)));
    let (draft, outside) = (draft.clone(), outside.clone());
    library::writable(lua, library::readable(lua, read)?, move |name, value| {
        let bytes = match value {
            Value::Nil => None,
            Value::Text(bytes) => Some(bytes),
            other => other.as_text().map(String::into_bytes),
        };
        if !draft.borrow_mut().as_mut().is_some_and(|draft| draft.set_variable(name, bytes.as_deref())) {
            let name = String::from_utf8_lossy(name);
            outside.log(Level::Error, &format!("setting job_desc.environment.{name} has no effect"));
        }
    })
}
