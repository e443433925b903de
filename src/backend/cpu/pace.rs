//! Shares the thread with the event loop.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use web_time::Instant;

/// Resolves once the event loop has had a turn.
pub type Pause = Rc<dyn Fn() -> LocalBoxFuture<'static, ()>>;

const WORK_BETWEEN_PAUSES: Duration = Duration::from_millis(20);

/// The time since the last pause, which runs on from one step to the next.
pub struct Pace {
    pause: Pause,
    resumed: Cell<Instant>,
}

impl Pace {
    /// Starts the clock.
    pub fn new(pause: Pause) -> Self {
        Self { pause, resumed: Cell::new(Instant::now()) }
    }

    /// How long it is until the next pause.
    pub fn time_left(&self) -> Duration {
        WORK_BETWEEN_PAUSES.saturating_sub(self.resumed.get().elapsed())
    }

    /// Pauses if it is time to.
    pub async fn maybe_yield(&self) {
        if self.time_left().is_zero() {
            (self.pause)().await;
            self.resumed.set(Instant::now());
        }
    }
}
