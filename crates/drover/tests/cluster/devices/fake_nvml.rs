//! Stands in for `libnvidia-ml.so.1`. Each line of the file `$FAKE_CARDS` is `BUS MINOR MIG_INSTANCES NAME`.
//! A card named `lost` has fallen off the bus, and one whose name ends in ` spoilt` has bad memory.

#![allow(non_snake_case)]

const NOT_FOUND: u32 = 6;
const GPU_IS_LOST: u32 = 15;
/// A handle is its card's line, counted from 1, plus this much for each MIG slot, counted from 1.
const SLOT: usize = 100;

fn cards() -> Vec<String> {
    let text = std::fs::read_to_string(std::env::var("FAKE_CARDS").unwrap()).unwrap();
    text.lines().map(Into::into).collect()
}

fn field(device: usize, at: usize) -> String {
    cards()[device % SLOT - 1].splitn(4, ' ').nth(at).unwrap().into()
}

fn number(device: usize, at: usize) -> u32 {
    field(device, at).parse().unwrap()
}

fn put<T>(place: &mut T, value: T) -> u32 {
    *place = value;
    0
}

fn put_text(buffer: *mut u8, size: u32, text: String) -> u32 {
    let buffer = unsafe { std::slice::from_raw_parts_mut(buffer, size as usize) };
    buffer[..=text.len()].copy_from_slice((text + "\0").as_bytes());
    0
}

macro_rules! export {
    ($($name:ident($($argument:ident: $kind:ty),*) $body:block)*) => {
        $(#[unsafe(no_mangle)] extern "C" fn $name($($argument: $kind),*) -> u32 $body)*
    };
}

export! {
    nvmlInit_v2() { 0 }
    nvmlShutdown() { 0 }
    nvmlDeviceGetCount_v2(count: &mut u32) { put(count, cards().len() as u32) }
    nvmlDeviceGetHandleByIndex_v2(index: u32, device: &mut usize) {
        if field(index as usize + 1, 3) == "lost" { GPU_IS_LOST } else { put(device, index as usize + 1) }
    }
    nvmlDeviceGetTotalEccErrors(device: usize, _kind: u32, _span: u32, count: &mut u64) {
        put(count, field(device, 3).ends_with(" spoilt").into())
    }
    // The bus follows 16 bytes of text and the domain.
    nvmlDeviceGetPciInfo_v3(device: usize, info: &mut [u32; 17]) { put(&mut info[5], number(device, 0)) }
    nvmlDeviceGetMinorNumber(device: usize, minor: &mut u32) { put(minor, number(device, 1)) }
    nvmlDeviceGetMigMode(device: usize, mode: &mut u32, _next: &mut u32) { put(mode, number(device, 2).min(1)) }
    nvmlDeviceGetMaxMigDeviceCount(_device: usize, count: &mut u32) { put(count, 7) }
    nvmlDeviceGetMigDeviceHandleByIndex(card: usize, slot: u32, device: &mut usize) {
        if slot < number(card, 2) { put(device, card + (slot as usize + 1) * SLOT) } else { NOT_FOUND }
    }
    nvmlDeviceGetGpuInstanceId(device: usize, id: &mut u32) { put(id, (device / SLOT) as u32) }
    nvmlDeviceGetComputeInstanceId(_device: usize, id: &mut u32) { put(id, 0) }
    nvmlDeviceGetName(device: usize, name: *mut u8, size: u32) {
        put_text(name, size, field(device, 3).replace(" spoilt", "") + if device > SLOT { " MIG 1g.5gb" } else { "" })
    }
    nvmlDeviceGetUUID(device: usize, uuid: *mut u8, size: u32) {
        put_text(uuid, size, format!("{}-{device}", if device > SLOT { "MIG" } else { "GPU" }))
    }
}
