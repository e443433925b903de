//! Shares the thread with the event loop.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use web_time::Instant;

/// Resolves once the event loop has had a turn.
pub type Pause = Rc<dyn Fn() -> LocalBoxFuture<'static, ()>>;

const WORK_BETWEEN_PAUSES: Duration = Duration::from_millis(20);

/// The time since the last pause.
pub struct Pace {
    pause: Pause,
    resumed: Cell<Instant>,
}

impl Default for Pace {
    /// One whose pause returns to whoever polls the work, and is over at the next poll.
    fn default() -> Self {
        Self::new(Rc::new(|| {
            let mut has_paused = false;
            Box::pin(poll_fn(move |context| {
                if has_paused {
                    return Poll::Ready(());
                }
                has_paused = true;
                context.waker().wake_by_ref();
                Poll::Pending
            }))
        }))
    }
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
