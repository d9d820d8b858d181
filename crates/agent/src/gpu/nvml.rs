//! Asks NVIDIA's management library, which is loaded only where there is a driver, about its cards.

use std::ffi::{CStr, c_char, c_uint};
use std::fmt::Display;
use std::ptr;

use nvml_wrapper_sys::bindings::{
    NVML_DEVICE_MIG_ENABLE, NVML_DEVICE_NAME_V2_BUFFER_SIZE, NvmlLib, nvmlDevice_t,
    nvmlEccCounterType_enum_NVML_VOLATILE_ECC as SINCE_RESET,
    nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_UNCORRECTED as UNCORRECTED, nvmlPciInfo_t,
    nvmlReturn_enum_NVML_ERROR_NO_PERMISSION as NO_PERMISSION, nvmlReturn_t,
};

use super::nvidia::{Card, Instance};

/// The name without a version comes only with development packages.
const LIBRARY: &str = "libnvidia-ml.so.1";

/// Calls a function that an old driver may lack. Its status is 0 for success.
macro_rules! call {
    ($nvml:expr, $name:ident($($argument:expr),*)) => {
        match &$nvml.0.$name {
            // SAFETY: each caller passes a handle from this library, and pointers to live values of
            // the types and sizes that the function's declaration asks for.
            Ok(function) => $nvml.check(stringify!($name), unsafe { function($($argument),*) }),
            Err(error) => Err(Fault::new(None, error)),
        }
    };
}

struct Fault {
    status: Option<nvmlReturn_t>,
    text: String,
}

impl Fault {
    fn new(status: Option<nvmlReturn_t>, text: impl Display) -> Self {
        Self { status, text: text.to_string() }
    }
}

struct Nvml(NvmlLib);

/// The cards that answer, and the first reason that any does not. An error is the whole driver's.
pub type Listing = Result<(Vec<Card>, Option<String>), String>;

/// The library is let go of afterwards, so that the agent never keeps a GPU from being reset.
pub fn cards() -> Listing {
    // SAFETY: the driver's own library is trusted to be what its name says.
    let nvml = Nvml(unsafe { NvmlLib::new(LIBRARY) }.map_err(|error| error.to_string())?);
    call!(nvml, nvmlInit_v2()).map_err(|fault| fault.text)?;
    let (mut cards, mut count) = (Vec::new(), 0);
    let (counted, mut problem) = (call!(nvml, nvmlDeviceGetCount_v2(&mut count)), None);
    for index in 0..count {
        match nvml.card(index) {
            Ok(card) => cards.push(card),
            // It is kept from this container.
            Err(Fault { status: Some(NO_PERMISSION), .. }) => {}
            Err(fault) => _ = problem.get_or_insert(format!("GPU {index}: {}", fault.text)),
        }
    }
    let _ = call!(nvml, nvmlShutdown());
    counted.map(|()| (cards, problem)).map_err(|fault| fault.text)
}

impl Nvml {
    fn check(&self, function: &str, status: nvmlReturn_t) -> Result<(), Fault> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a constant C string, or null.
        let words = self.0.nvmlErrorString.as_ref().ok().and_then(|words| unsafe {
            words(status).as_ref().map(|first| CStr::from_ptr(first).to_string_lossy())
        });
        Err(Fault::new(Some(status), format_args!("{function}: {} ({status})", words.unwrap_or_default())))
    }

    fn card(&self, index: c_uint) -> Result<Card, Fault> {
        let mut device = ptr::null_mut();
        call!(self, nvmlDeviceGetHandleByIndex_v2(index, &mut device))?;
        let (name, uuid) = self.names(device)?;
        // SAFETY: it is plain numbers.
        let mut pci: nvmlPciInfo_t = unsafe { std::mem::zeroed() };
        let (mut minor, mut mode, mut next_mode) = (0, 0, 0);
        let has_address = call!(self, nvmlDeviceGetPciInfo_v3(device, &mut pci)).is_ok();
        let has_minor = call!(self, nvmlDeviceGetMinorNumber(device, &mut minor)).is_ok();
        let has_mode = call!(self, nvmlDeviceGetMigMode(device, &mut mode, &mut next_mode)).is_ok();
        // The count starts again when the card is reset. A card without ECC has none.
        let mut memory_errors = 0;
        let _ =
            call!(self, nvmlDeviceGetTotalEccErrors(device, UNCORRECTED, SINCE_RESET, &mut memory_errors));
        Ok(Card {
            memory_errors,
            name,
            uuid,
            address: has_address.then_some((pci.domain, pci.bus, pci.device)),
            minor: has_minor.then_some(minor),
            instances: (has_mode && mode == NVML_DEVICE_MIG_ENABLE)
                .then(|| self.instances(device))
                .transpose()?,
        })
    }

    fn instances(&self, card: nvmlDevice_t) -> Result<Vec<Instance>, Fault> {
        let (mut instances, mut slots) = (Vec::new(), 0);
        call!(self, nvmlDeviceGetMaxMigDeviceCount(card, &mut slots))?;
        for slot in 0..slots {
            let (mut device, mut gpu_instance, mut compute_instance) = (ptr::null_mut(), 0, 0);
            if call!(self, nvmlDeviceGetMigDeviceHandleByIndex(card, slot, &mut device)).is_ok() {
                call!(self, nvmlDeviceGetGpuInstanceId(device, &mut gpu_instance))?;
                call!(self, nvmlDeviceGetComputeInstanceId(device, &mut compute_instance))?;
                let (name, uuid) = self.names(device)?;
                instances.push(Instance { name, uuid, gpu_instance, compute_instance });
            }
        }
        Ok(instances)
    }

    /// Its product name and its UUID.
    fn names(&self, device: nvmlDevice_t) -> Result<(String, String), Fault> {
        const SIZE: c_uint = NVML_DEVICE_NAME_V2_BUFFER_SIZE;
        let (mut name, mut uuid) = ([0_u8; SIZE as usize], [0_u8; SIZE as usize]);
        call!(self, nvmlDeviceGetName(device, name.as_mut_ptr().cast::<c_char>(), SIZE))?;
        call!(self, nvmlDeviceGetUUID(device, uuid.as_mut_ptr().cast::<c_char>(), SIZE))?;
        let text = |bytes: &[u8]| {
            CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
        };
        Ok((text(&name), text(&uuid)))
    }
}
