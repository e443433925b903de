//! Text completions as an editor asks for them.

use incipit::request::{Endpoint, Scope};
use serde_json::json;

use crate::rig::Setup;
use crate::scripted::reciting;

#[test]
fn a_constraint_on_a_completion_is_reported_for_the_text_that_it_governs() {
    let mut rig = Setup::default().scripted(reciting(&[&["Par", "is"]]));
    for (asked, text, scope) in [(None, "Paris", Scope::Continuation), (Some("answer"), "is", Scope::Answer)] {
        let request = json!({"prompt": "Par", "guided_choice": ["Paris"], "constraint_scope": asked, "temperature": 0});
        let id = rig.try_start(Endpoint::Text, &request).unwrap();
        let reply = rig.finish(id);
        assert_eq!((reply.content().as_str(), reply.summary().details.constraint_scope), (text, Some(scope)));
    }
}
