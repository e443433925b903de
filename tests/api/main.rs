//! Requests as callers write them, and replies as they read them.

mod typescript;
