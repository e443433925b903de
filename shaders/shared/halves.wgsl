// How numbers enter a cache of half floats.

const LARGEST_HALF = 65504.0;

// Packs two numbers, and clamps those that are too large.
fn pack_halves(numbers: vec2f) -> u32 {
    // Clamping may turn NaN into a number, which would hide broken weights.
    let is_nan = (bitcast<vec2u>(numbers) & vec2u(0x7fffffffu)) > vec2u(0x7f800000u);
    return pack2x16float(select(clamp(numbers, vec2f(-LARGEST_HALF), vec2f(LARGEST_HALF)), numbers, is_nan));
}
