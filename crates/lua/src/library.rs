//! The table `slurm`, and the tables that stand for records.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use drover_model::TimeLimit;
use drover_model::limits::{MAX_LUA_LOG_LINES, MAX_LUA_REMARK_BYTES, MAX_TEXT_BYTES};
use drover_slurm::messages::codes::CODES;
use drover_slurm::values;
use mlua::{IntoLua, Lua, LuaString, MetaMethod, Table, UserData, UserDataMethods};

use crate::value::{INFINITE, MEM_PER_CPU, NICE_OFFSET, NO_VAL, NO_VAL16, NO_VAL64, Value};
use crate::{Cluster, JobRecord, Level, ReservationRecord, fields, records};

/// The members of `slurm` that are fetched when a call first looks at them.
pub const FETCHED: [&str; 2] = ["jobs", "reservations"];

const CONSTANTS: &[(&str, u32)] = &[
    ("ALLOC_SID_ADMIN_HOLD", 1),
    ("ALLOC_SID_USER_HOLD", 2),
    ("GRES_DISABLE_BIND", fields::GRES_DISABLE_BIND),
    ("GRES_ENFORCE_BIND", fields::GRES_ENFORCE_BIND),
    ("INFINITE", INFINITE),
    ("KILL_INV_DEP", fields::KILL_INV_DEP),
    ("MAIL_INVALID_DEPEND", 1024),
    ("MAIL_JOB_BEGIN", 1),
    ("MAIL_JOB_END", 2),
    ("MAIL_JOB_FAIL", 4),
    ("MAIL_JOB_REQUEUE", 8),
    ("MAIL_JOB_STAGE_OUT", 256),
    ("MAIL_JOB_TIME100", 16),
    ("MAIL_JOB_TIME50", 128),
    ("MAIL_JOB_TIME80", 64),
    ("MAIL_JOB_TIME90", 32),
    // Slurm's own spelling.
    ("MAIL_JOB_TIME890", 32),
    ("NICE_OFFSET", NICE_OFFSET as u32),
    ("NO_KILL_INV_DEP", fields::NO_KILL_INV_DEP),
    ("NO_VAL", NO_VAL),
    ("NO_VAL16", NO_VAL16),
    ("NO_VAL8", 0xfe),
    ("SHARED_FORCE", 0x8000),
    ("SLURM_SUCCESS", 0),
    ("SPREAD_JOB", fields::SPREAD_JOB),
    ("SUCCESS", 0),
    ("USE_MIN_NODES", fields::USE_MIN_NODES),
];

/// Where a script's words go. Each call starts with an allowance of its own.
pub struct Outside {
    pub cluster: Box<dyn Cluster>,
    remarks: RefCell<String>,
    lines_logged: Cell<usize>,
}

impl Outside {
    pub fn new(cluster: Box<dyn Cluster>) -> Self {
        Self { cluster, remarks: RefCell::default(), lines_logged: Cell::new(0) }
    }

    pub fn log(&self, level: Level, text: &str) {
        if self.lines_logged.replace(self.lines_logged.get() + 1) < MAX_LUA_LOG_LINES {
            self.cluster.log(level, text[..text.floor_char_boundary(MAX_TEXT_BYTES)].trim_end().into());
        }
    }

    fn say(&self, text: &str) {
        let mut remarks = self.remarks.borrow_mut();
        for line in text.lines().filter(|line| !line.is_empty()) {
            let room = MAX_LUA_REMARK_BYTES.saturating_sub(remarks.len());
            if room > 0 {
                remarks.extend([&line[..line.floor_char_boundary(room)], "\n"]);
            }
        }
    }

    /// Returns what the user was told.
    pub fn end_call(&self) -> String {
        self.lines_logged.set(0);
        self.remarks.take()
    }
}

/// `folder` is the script's, where `require` looks first.
pub fn install(lua: &Lua, outside: &Rc<Outside>, cluster_name: &str, folder: &str) -> mlua::Result<Table> {
    let slurm = lua.create_table_from(CONSTANTS.iter().copied())?;
    CODES.iter().try_for_each(|(name, code, _)| slurm.set(*name, *code))?;
    fields::SHARING.iter().try_for_each(|(name, _, code)| slurm.set(*name, *code))?;
    for (name, number) in [("INFINITE64", NO_VAL64), ("NO_VAL64", NO_VAL64), ("MEM_PER_CPU", MEM_PER_CPU)] {
        slurm.set(name, number)?;
    }
    slurm.set("CLUSTER_NAME", cluster_name)?;
    slurm.set("time_str2mins", lua.create_function(|_, text: String| Ok(minutes(&text)))?)?;
    let own = outside.clone();
    let qos_priority = lua.create_function(move |_, name: String| Ok(own.cluster.qos_priority(&name)))?;
    slurm.set("get_qos_priority", qos_priority)?;

    let own = outside.clone();
    let fetch = lua.create_function(move |lua, (slurm, name): (Table, String)| {
        let records = match name.as_str() {
            "jobs" => {
                let entry = |record: JobRecord| (record.job.id.to_string(), Listed(record));
                lua.create_table_from(own.cluster.jobs().into_iter().map(entry))?
            }
            "reservations" => {
                let entry = |record: ReservationRecord| (record.reservation.name.to_string(), Booked(record));
                lua.create_table_from(own.cluster.reservations().into_iter().map(entry))?
            }
            _ => return Ok(None),
        };
        slurm.raw_set(name, &records).map(|()| Some(records))
    })?;
    slurm.set_metatable(Some(lua.create_table_from([("__index", fetch)])?))?;
    lua.globals().set("slurm", &slurm)?;

    let own = outside.clone();
    let say = lua.create_function(move |_, text: LuaString| {
        own.say(&text.to_string_lossy());
        Ok(())
    })?;
    let own = outside.clone();
    let log = lua.create_function(move |_, (level, text): (i32, LuaString)| {
        let level = match level {
            ..0 => Level::Error,
            0 => Level::Info,
            1.. => Level::Debug,
        };
        own.log(level, &text.to_string_lossy());
        Ok(())
    })?;
    lua.load(include_str!("prelude.lua")).set_name("=slurm").call::<()>((folder, say, log))?;
    Ok(slurm)
}

/// As in Slurm, -1 is no limit and -2 no time.
fn minutes(text: &str) -> i64 {
    match values::time_limit(text) {
        _ if values::duration_seconds(text) == Some(0) => 0,
        Some(TimeLimit::Minutes(minutes)) => minutes.into(),
        Some(TimeLimit::Unlimited) => -1,
        None => -2,
    }
}

/// One of `slurm.jobs`. There may be very many, and this is far smaller than a table.
struct Listed(JobRecord);

impl UserData for Listed {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods
            .add_meta_method(MetaMethod::Index, |_, Self(job), name: String| Ok(records::of_job(job, &name)));
    }
}

struct Booked(ReservationRecord);

impl UserData for Booked {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |_, Self(it), name: String| {
            Ok(records::of_reservation(it, &name))
        });
    }
}

/// A table whose fields are worked out as they are read.
pub fn readable<T: IntoLua>(
    lua: &Lua,
    read: impl Fn(&Lua, &[u8]) -> mlua::Result<T> + 'static,
) -> mlua::Result<Table> {
    let index = lua.create_function(move |lua, (_, name): (Table, LuaString)| read(lua, &name.as_bytes()))?;
    let table = lua.create_table()?;
    table.set_metatable(Some(lua.create_table_from([("__index", index)])?))?;
    Ok(table)
}

pub fn record(lua: &Lua, read: impl Fn(&str) -> Value + 'static) -> mlua::Result<Table> {
    readable(lua, move |_, name| Ok(read(&String::from_utf8_lossy(name))))
}

/// Hands `write` each value that is given to a field of a `readable` table.
pub fn writable(lua: &Lua, table: Table, write: impl Fn(&[u8], Value) + 'static) -> mlua::Result<Table> {
    let new_index = lua.create_function(move |_, (_, name, value): (Table, LuaString, mlua::Value)| {
        let wrong = || mlua::Error::runtime(format!("{} cannot be a {}", name.display(), value.type_name()));
        Value::of(&value).ok_or_else(wrong).map(|value| write(&name.as_bytes(), value))
    })?;
    table.metatable().map(|methods| methods.set("__newindex", new_index)).transpose()?;
    Ok(table)
}
