//! What a GPU does while the weights download: it compiles its kernels, tests them and chooses among their variants.

use std::time::Duration;

use super::host::Host;
use crate::Result;
use crate::backend::gpu::{Device, KernelChoice, Tuning, Variant, time_variants};
use crate::model::{ModelConfig, Weights};

/// How long choosing may go on once nothing else holds up the load. What is left waits for the next load.
const PATIENCE: Duration = Duration::from_millis(700);

/// Fails if the device cannot compute the model rightly. `downloaded` resolves when the weights are there.
pub(super) async fn warm_up(
    host: &dyn Host,
    device: &mut Device,
    (model, weights): (&ModelConfig, &dyn Weights),
    downloaded: impl Future<Output = ()>,
) -> Result<Vec<KernelChoice>> {
    // What is fast in software is not worth seconds of compiling to find out.
    if device.is_software() {
        device.self_test(model, weights).await?;
        return Ok(Tuning::default().report(device.variants()));
    }

    let key = Tuning::key(device, model, weights);
    let remembered: Tuning = serde_json::from_str(&host.recall_tuning(&key).await).unwrap_or_default();
    let mut tuning = remembered.clone();
    if !tuning.restore(device, model, weights).await {
        device.self_test(model, weights).await?;
    }
    let deadline = async {
        downloaded.await;
        host.sleep(PATIENCE).await;
    };
    let device = &*device;
    let time = async |variants: &[Variant]| time_variants(device, model, weights, variants).await;
    tuning.advance((device, model, weights), time, deadline).await;
    if tuning != remembered {
        host.remember_tuning(&key, &serde_json::to_string(&tuning).unwrap_or_default()).await;
    }
    Ok(tuning.report(device.variants()))
}
