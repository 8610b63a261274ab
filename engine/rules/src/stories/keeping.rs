use super::*;

#[test]
fn a_retention_grows_and_never_shrinks() {
    let mut story = Story::new();
    story.observe(Input::Retention { at_least: secs(60) });
    story.observe(Input::Retention { at_least: secs(0) });
    story.command(StoredCommand::Retain(secs(30))).unwrap();
    assert_eq!((story.state.retention, story.state.retained_until()), (secs(60), None));

    story.wait(5);
    story.command(StoredCommand::End(Status::Done)).unwrap();
    story.command(StoredCommand::Retain(secs(90))).unwrap();
    assert_eq!(story.state.retained_until(), Some(story.now + secs(90)));
}

#[test]
fn the_first_request_to_erase_stands_until_it_is_withdrawn() {
    let mut story = Story::new();
    story.command(StoredCommand::AwaitErasure(true)).unwrap();
    let asked_at = story.now;
    story.wait(5);
    story.command(StoredCommand::AwaitErasure(true)).unwrap();
    assert_eq!((story.events.len(), story.state.erasure.as_ref().map(|erasure| erasure.time)), (0, Some(asked_at)));

    story.command(StoredCommand::AwaitErasure(false)).unwrap();
    assert_eq!((&story.events[..], &story.state.erasure), (&[Event::ErasureWithdrawn][..], &None));
}
