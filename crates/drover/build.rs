//! Links the binary at a fixed address. Otherwise each command would begin by relocating tens of thousands of
//! pointers, which takes longer than all its work. Libraries, the heap and the stacks are still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-no-pie");
}
