//! Links the binary so that it starts quickly, since starting is most of a command's time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // At a fixed address, it need not begin by relocating tens of thousands of pointers. Libraries, the heap and the
    // stacks are still placed at random.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // With GCC's unwinder inside it, there is one library less to load. The package's linker, Zig, brings its own.
    let is_gnu = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "gnu");
    if is_gnu && std::env::var_os("RUSTC_LINKER").is_none() {
        println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-lgcc_eh,--pop-state");
    }
}
