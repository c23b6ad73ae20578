import pytest


def test_adding_again_changes_only_what_is_given(user):
    user("recipient", "add", "Ann", "--exec", "true", "--timeout", "5s", "--allow", "ci:*")
    elsewhere = {"DINGBUS_HOST": "other"}
    added = user("recipient", "add", "ann", "--http", "http://u:pw@h/", "--json", env=elsewhere)
    assert added.json.items() >= {
        "name": "Ann", "host": "here", "exec": None, "http": "http://u:***@h/", "timeout": 5,
    }.items()  # fmt: skip
    assert user("recipient", "add", "ann").out == "unchanged Ann\n"
    shown = user("recipient", "show", "ann").out.split()
    assert {"5s", "ci:*"} <= set(shown)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["a/b"], "is not a name"),
        (["ann", "--exec", "x", "--http", "http://h"], "one transport"),
        (["ann", "--http", "h:80"], "http://"),
        (["ann", "--exec", "x", "--mode", "coalesced", "--auto-archive"], "mode to each"),
        (["ann", "--http", "http://a b"], "spaces"),
        (["ann", "--exec", "echo \udcff"], "UTF-8"),
        (["ann", "--dir", "~no-such-user"], "dir"),
        (["ann", "--max-attempts", "0"], "max_attempts"),
    ],
)
def test_a_mistake_is_named_and_creates_no_bus(newcomer, arguments, named):
    assert named in newcomer("recipient", "add", *arguments, status=2).err
    assert not newcomer.home.exists()


def test_retiring_from_the_command_line(user, bus):
    bus.add_recipient("old"), bus.add_recipient("new")
    bus.emit("old", source="ci", event_id="1")
    user("recipient", "retire", "old", "--successor", "NEW")
    listed = user("recipient", "ls", "--json").lines
    assert [(each["name"], each["status"], each["unread"]) for each in listed] == [
        ("new", "active", 1), ("old", "retired", 0),
    ]  # fmt: skip
    refusal = user("emit", "old", "--source", "ci", "--event-id", "2", "--json", status=3).json
    assert (refusal["error"], refusal["successor"]) == ("recipient_retired", "new")
