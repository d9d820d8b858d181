//! The values of fields, with Slurm's marks for "not given" and "no limit".

use drover_model::{MemoryRequest, MiB, TimeLimit, Timestamp};
use mlua::{IntoLua, Lua};

pub const NO_VAL16: u32 = 0xfffe;
pub const NO_VAL: u32 = 0xffff_fffe;
pub const INFINITE: u32 = u32::MAX;
/// As in Slurm, these two are past Lua's integers, and so are rounded.
pub const NO_VAL64: f64 = u64::MAX as f64;
pub const MEM_PER_CPU: f64 = (1_u64 << 63) as f64;
pub const NICE_OFFSET: i64 = 1 << 31;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Nil,
    Flag(bool),
    Integer(i64),
    Float(f64),
    Text(Vec<u8>),
}

impl Value {
    /// Empty text is not given.
    pub fn text(text: impl AsRef<str>) -> Self {
        match text.as_ref() {
            "" => Self::Nil,
            text => Self::Text(text.into()),
        }
    }

    pub fn optional(text: Option<impl AsRef<str>>) -> Self {
        text.map_or(Self::Nil, Self::text)
    }

    pub fn number(number: impl TryInto<i64>) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }

    pub fn short(count: Option<u32>) -> Self {
        Self::number(count.unwrap_or(NO_VAL16))
    }

    pub fn long(count: Option<u32>) -> Self {
        Self::number(count.unwrap_or(NO_VAL))
    }

    pub fn limit(limit: Option<TimeLimit>) -> Self {
        Self::long(limit.map(|limit| match limit {
            TimeLimit::Minutes(minutes) => minutes,
            TimeLimit::Unlimited => INFINITE,
        }))
    }

    pub fn time(at: Option<Timestamp>) -> Self {
        Self::Integer(at.map_or(0, Timestamp::seconds))
    }

    pub fn per_cpu(memory: Option<MemoryRequest>) -> Self {
        if let Some(MemoryRequest::PerCpu(amount)) = memory { Self::number(amount.0) } else { Self::Nil }
    }

    pub fn per_node(memory: Option<MemoryRequest>) -> Self {
        if let Some(MemoryRequest::PerNode(amount)) = memory { Self::number(amount.0) } else { Self::Nil }
    }

    /// Either kind, in one number.
    pub fn memory(memory: Option<MemoryRequest>) -> Self {
        match memory {
            Some(MemoryRequest::PerNode(amount)) => Self::number(amount.0),
            Some(MemoryRequest::PerCpu(amount)) => Self::Float(MEM_PER_CPU + amount.0 as f64),
            Some(MemoryRequest::PerGpu(_)) | None => Self::Float(NO_VAL64),
        }
    }

    /// `None` for a table or a function.
    pub fn of(value: &mlua::Value) -> Option<Self> {
        Some(match value {
            mlua::Value::Nil => Self::Nil,
            mlua::Value::Boolean(flag) => Self::Flag(*flag),
            mlua::Value::Integer(number) => Self::Integer(*number),
            mlua::Value::Number(number) => Self::Float(*number),
            mlua::Value::String(text) => Self::Text(text.as_bytes().to_vec()),
            _ => return None,
        })
    }

    /// Whether writing it takes back what was given. `blank` is what the field reads as when it is not given.
    pub fn is_like(&self, blank: &Self) -> bool {
        *self == Self::Nil || self == blank || self.as_float().is_some_and(|it| Some(it) == blank.as_float())
    }

    // Each of those below gives `None` for a value of the wrong kind.

    pub fn as_text(&self) -> Option<String> {
        match self {
            Self::Nil => Some(String::new()),
            Self::Integer(number) => Some(number.to_string()),
            Self::Float(number) => Some(number.to_string()),
            Self::Text(bytes) if !bytes.contains(&0) => Some(String::from_utf8_lossy(bytes).into_owned()),
            Self::Text(_) | Self::Flag(_) => None,
        }
    }

    pub fn as_name(&self) -> Option<Option<String>> {
        Some(Some(self.as_text()?).filter(|text| !text.is_empty()))
    }

    /// Empty text is read as nothing.
    pub fn parsed<T>(&self, read: impl FnOnce(&str) -> Option<T>) -> Option<Option<T>> {
        self.as_name()?.map_or(Some(None), |text| read(&text).map(Some))
    }

    fn as_float(&self) -> Option<f64> {
        let number = match self {
            Self::Integer(number) => *number as f64,
            Self::Float(number) => *number,
            Self::Text(bytes) => str::from_utf8(bytes).ok()?.trim().parse().ok()?,
            Self::Nil | Self::Flag(_) => return None,
        };
        (number >= 0.0).then_some(number.trunc())
    }

    pub fn as_long(&self) -> Option<Option<u32>> {
        if *self == Self::Nil {
            return Some(None);
        }
        let number = u32::try_from(self.as_float()? as u64).ok()?;
        Some((number != NO_VAL).then_some(number))
    }

    pub fn as_short(&self) -> Option<Option<u32>> {
        Some(self.as_long()?.filter(|number| *number != NO_VAL16))
    }

    pub fn as_flag(&self) -> Option<Option<bool>> {
        match self {
            Self::Flag(flag) => Some(Some(*flag)),
            _ => Some(self.as_short()?.map(|number| number > 0)),
        }
    }

    pub fn as_limit(&self) -> Option<Option<TimeLimit>> {
        Some(self.as_long()?.map(|minutes| match minutes {
            0 | INFINITE => TimeLimit::Unlimited,
            minutes => TimeLimit::Minutes(minutes),
        }))
    }

    pub fn as_time(&self) -> Option<Option<Timestamp>> {
        Some(self.as_long()?.filter(|at| *at > 0).map(|at| Timestamp::from_seconds(at.into())))
    }

    /// A number that is counted from `NICE_OFFSET`.
    pub fn as_offset(&self) -> Option<i32> {
        self.as_long()?.map_or(Some(0), |number| i32::try_from(i64::from(number) - NICE_OFFSET).ok())
    }

    /// `kind` holds unless the number has the mark of memory for each CPU.
    pub fn as_memory(&self, kind: fn(MiB) -> MemoryRequest) -> Option<Option<MemoryRequest>> {
        Some(match if *self == Self::Nil { NO_VAL64 } else { self.as_float()? } {
            NO_VAL64.. => None,
            marked @ MEM_PER_CPU.. => Some(MemoryRequest::PerCpu(MiB((marked - MEM_PER_CPU) as u64))),
            plain => Some(kind(MiB(plain as u64))),
        })
    }
}

impl IntoLua for Value {
    fn into_lua(self, lua: &Lua) -> mlua::Result<mlua::Value> {
        Ok(match self {
            Self::Nil => mlua::Value::Nil,
            Self::Flag(flag) => mlua::Value::Boolean(flag),
            Self::Integer(number) => mlua::Value::Integer(number),
            Self::Float(number) => mlua::Value::Number(number),
            Self::Text(bytes) => mlua::Value::String(lua.create_string(bytes)?),
        })
    }
}
