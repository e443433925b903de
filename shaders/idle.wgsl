// The least that a dispatch can do and still have to wait for the one before. The benchmark times it.

@group(1) @binding(0) var<storage, read_write> counter: u32;

@compute @workgroup_size(1)
fn main() {
    counter++;
}
