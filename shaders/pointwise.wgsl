// Combines each number of a row with one operand, in place. A thread takes one number.

// One of the constants below.
override OPERATION: u32;

// x × sigmoid(operand)
const SIGMOID_GATE = 0u;
// activation(x) × operand
const ACTIVATED_GATE = 1u;
// x × operand
const SCALE = 2u;
// activation(x + operand)
const BIASED_ACTIVATION = 3u;
// x + operand, where the operands have a row for each position
const ADD_POSITION = 4u;

// One of the constants below.
override ACTIVATION: u32;

const SILU = 0u;
const GELU_TANH = 1u;
const GELU = 2u;

struct Pointwise {
    width: u32,
    stride: u32,
    // The length of a row of `operands`, or 0 if all rows share one.
    operand_stride: u32,
    first_operand: u32,
    // The neighbouring numbers that share an operand.
    sharing: u32,
}

@group(1) @binding(0) var<uniform> pointwise: Pointwise;
@group(1) @binding(1) var<storage> operands: array<f32>;
@group(1) @binding(2) var<storage, read_write> values: array<f32>;

fn activate(x: f32) -> f32 {
    let held = clamp(x, -80.0, 80.0);
    if ACTIVATION == GELU_TANH {
        // 1 + tanh(u) is twice the sigmoid of 2u.
        return x * sigmoid(1.5957691 * (held + 0.044715 * held * held * held));
    }
    if ACTIVATION == GELU {
        // The tail of the normal distribution, by formula 26.2.17 of Abramowitz and Stegun.
        let t = 1.0 / (1.0 + 0.2316419 * abs(held));
        let series = ((((1.3302744 * t - 1.821256) * t + 1.7814779) * t - 0.35656378) * t + 0.31938153) * t;
        let tail = 0.3989423 * exp(max(-0.5 * held * held, -80.0)) * series;
        return x * select(1.0 - tail, tail, x < 0.0);
    }
    return x * sigmoid(x);
}

fn combine(x: f32, operand: f32) -> f32 {
    switch OPERATION {
        case SIGMOID_GATE: { return x * sigmoid(operand); }
        case ACTIVATED_GATE: { return activate(x) * operand; }
        case SCALE: { return x * operand; }
        case BIASED_ACTIVATION: { return activate(x + operand); }
        default: { return x + operand; }
    }
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < pointwise.width {
        let row = select(id.y, batch.rows[id.y].position, OPERATION == ADD_POSITION);
        let operand = operands[row * pointwise.operand_stride + pointwise.first_operand + id.x / pointwise.sharing];
        let at = id.y * pointwise.stride + id.x;
        values[at] = combine(values[at], operand);
    }
}
