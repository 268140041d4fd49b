"""Calendars and windows as people really keep and type them."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from builders import booking, cluster, day, deployment, plan, policy, reservation
from reservations.test_windows import TODAY, calendar, planned, spans, windows

from moorage.model.calendars.feeds import booked
from moorage.model.calendars.windows import Window

OUTLOOK = "PRODID:Microsoft Exchange Server 2010"


@pytest.mark.parametrize(
    ("until", "header", "zone"),
    [
        ("20270315T230000Z", "", "Europe/Berlin"),
        ("20270315T230000Z", OUTLOOK, None),
        ("20270315T110000Z", OUTLOOK, "America/New_York"),
        ("20270316T070000Z", OUTLOOK, None),
        ("20270322T235959Z", "", "Europe/Berlin"),
    ],
)
def test_an_all_day_series_ends_with_its_last_day(until, header, zone):
    event = f"DTSTART;VALUE=DATE:20270302\nRRULE:FREQ=WEEKLY;UNTIL={until};BYDAY=TU"
    assert len(spans(event, header=header, time_zone=zone)) == 3


def test_a_moved_date_takes_its_series_title_count_and_length(cli):
    series = f"UID:s\n{TODAY}\nRRULE:FREQ=DAILY;COUNT=2\nSUMMARY:Lab\nDESCRIPTION:r: 9"
    moved = "UID:s\nRECURRENCE-ID:20270302T090000Z\nDTSTART:20270305T100000Z\nDESCRIPTION:\\n"
    assert windows(planned(cli, series, moved, match="Lab"))[1] == ("03-05T10:00", "03-05T18:00", 9)


@pytest.mark.parametrize(
    "line",
    [
        "R: 30",
        "- r: 30",
        "r = 30",
        "\u2022 r:30",
        "**r**: 30",
        "r: 30 seats",
        "<li>r: 30</li>",
        "r\uff1a30",
        "1. r: 30",
        "+ r: 30",
        "o\tR: 30",
        "r: 30\\nR 3",
    ],
)
def test_a_count_is_read_however_it_is_typed(cli, line):
    done = planned(cli, f"{TODAY}\nDESCRIPTION:Bring a laptop\\n{line}")
    assert (windows(done)[0][2], done.codes) == (30, set())


@pytest.mark.parametrize("line", ["r: 1\\,000", "r: 2.5", "r: 20-30", "r: -3", "r:", "r 30", "Please book r: 30"])
def test_an_unclear_count_is_told(cli, line):
    assert planned(cli, f"{TODAY}\nDESCRIPTION:{line}").codes == {"BadEvent"}


@pytest.mark.parametrize(
    ("title", "books"),
    [("Canceled: Lab", 0), ("[CANCELLED] Lab", 0), ("Abgesagt: Lab", 0), ("Annulé : Lab", 0), ("Cancelled flights", 1)],
)
def test_a_title_may_say_that_it_is_cancelled(cli, title, books):
    assert len(windows(planned(cli, f"{TODAY}\nSUMMARY:{title}\nSTATUS:CONFIRMED"))) == books


@pytest.mark.parametrize(
    ("start", "rule", "first"),
    [
        ("19970902T090000", "MINUTELY;INTERVAL=15;COUNT=6", ["0902 0900", "0902 0915", "0902 0930"]),
        ("19970902T090000", "MINUTELY;INTERVAL=90;COUNT=4", ["0902 0900", "0902 1030", "0902 1200"]),
        (
            "19970902T162000",
            "MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16",
            ["0902 1620", "0902 1640", "0903 0900"],
        ),
        ("19970805T090000", "WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", ["0805 0900", "0817 0900", "0819 0900"]),
        ("19970902T090000", "DAILY;INTERVAL=7;BYDAY=TU", ["0902 0900", "0909 0900", "0916 0900"]),
        ("19970905T090000", "WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=-1", ["0905 0900", "0912 0900", "0919 0900"]),
        ("19970901T090000", "DAILY;BYMONTHDAY=1,15", ["0901 0900", "0915 0900", "1001 0900"]),
        ("19970902T090000", "DAILY;BYSECOND=60", ["0902 0900", "0902 0900", "0903 0900"]),
    ],
)
def test_every_valid_rule_is_followed(start, rule, first):
    since = int(datetime.fromisoformat(f"{start}Z").timestamp())
    feed = calendar(f"DTSTART:{start}Z\nDURATION:PT5M\nRRULE:FREQ={rule}").encode()
    found = booked(feed, Window(calendar="x"), "r", 1, since, since + 31 * 86_400)
    assert ([f"{datetime.fromtimestamp(w.start, UTC):%m%d %H%M}" for w in found.windows[:3]], found.faults) == (
        first,
        [],
    )


@pytest.mark.parametrize("broken", [f"{TODAY}\nRRULE:FREQ=SOMETIMES", f"{TODAY}\nDESCRIPTION:r: lots"])
def test_an_event_that_becomes_unreadable_keeps_its_windows(cli, broken):
    def render(*events):
        Path("events.ics").write_text(calendar(*events), newline="")
        return [w[2] for w in windows(cli.render([cluster("a"), booking(4, "r", {"calendar": "events.ics"})]))]

    assert render(f"UID:x\n{TODAY}\nDESCRIPTION:r: 9", f"UID:y\n{TODAY}") == [4, 9]
    assert [render(f"UID:x\n{broken}"), render(f"UID:x\n{broken}"), render()] == [[9], [9], []]


@pytest.mark.parametrize(
    ("window", "start"),
    [
        ({"start": "2027-03-02T09:00", "timeZone": "America/New_York"}, "2027-03-02T09:00:00-05:00"),
        ({"start": "2027-03-02T09:00:00-05:00", "timeZone": "America/New_York"}, "2027-03-02T09:00:00-05:00"),
        ({"start": "2027-03-02 09:00:00+05:30"}, "2027-03-02T09:00:00+05:30"),
        ({"cron": "@daily", "timeZone": "W. Europe Standard Time"}, "2027-03-02T00:00:00+01:00"),
        ({"cron": "0 9 ? * TUE", "timeZone": "asia/tokyo"}, "2027-03-02T09:00:00+09:00"),
        ({"cron": "CRON_TZ=Asia/Tokyo 0 9 * * *"}, "2027-03-02T09:00:00+09:00"),
        ({"cron": "TZ=Asia/Tokyo @monthly", "timeZone": "Asia/Tokyo"}, "2027-04-01T00:00:00+09:00"),
        ({"cron": "0 9 * * *", "timeZone": "UTC+2"}, "2027-03-02T09:00:00+02:00"),
    ],
)
def test_a_window_is_shown_in_the_zone_that_it_was_written_in(cli, window, start):
    assert f"{start} for 1h: 4" in cli.on("plan", [cluster("a"), booking(4, "r", window | {"duration": "1h"})]).out


@pytest.mark.parametrize(
    ("window", "told"),
    [
        ({"start": "2027-03-02T09:00:00Z", "timeZone": "America/New_York"}, 'write "2027-03-02T09:00:00"'),
        ({"start": "2027-03-02T09:00:00"}, "has no time zone"),
        ({"cron": "0 9 * * *", "timeZone": "PST"}, 'Did you mean "America/Los_Angeles"'),
        ({"cron": "CRON_TZ=Asia/Tokyo 0 9 * * *", "timeZone": "Europe/Rome"}, "different zones"),
        ({"cron": "@every 1h"}, "no time of day"),
    ],
)
def test_an_ambiguous_time_is_an_error(cli, window, told):
    done = cli.on("plan", [reservation(windows=[window | {"duration": "1h"}])])
    assert (done.status, told in done.err) == (1, True), done.err


def test_a_given_lead_time_is_in_the_json(cli):
    assert cli.on("plan -o json", [cluster("a"), booking(leadTime="2h")]).json["reservations"][0]["leadSeconds"] == 7200


MAY = {"start": "2027-05-03T09:00:00-04:00", "duration": "8h"}
GROWING = cluster("a", 4, 0, maxNodes=100, hourlyCost=2)


@pytest.mark.parametrize(
    "window",
    [
        MAY,
        MAY | {"start": "2031-05-03T09:00:00Z"},
        {"cron": "0 9 1 9 *", "duration": "8h"},
        {"calendar": "once.ics"},
        {"calendar": "yearly.ics"},
    ],
)
def test_a_booking_is_checked_however_far_ahead(cli, window):
    Path("once.ics").write_text(calendar("DTSTART:20300503T090000Z\nDURATION:PT8H"))
    Path("yearly.ics").write_text(calendar("DTSTART:20260503T090000Z\nDURATION:PT8H\nRRULE:FREQ=YEARLY"))
    short = cli.on("plan", [GROWING, booking(2000, "r", window)])
    assert (short.status, "1600 unplaced" in short.out) == (3, True), short.out
    fitting = cli.on("plan", [GROWING, booking(200, "r", window)])
    assert (fitting.status, "50 new nodes; unclaimed, 425 idle node-hours for 850.00" in fitting.out) == (0, True)


def test_a_far_window_is_checked_beside_all_others_and_holds_nothing():
    def unplaced(*objects):
        return {r.reservation.name: r.unplaced for r in plan(GROWING, *objects).reservations}

    daily = booking(300, "daily", {"cron": "0 12 * * *", "duration": "3h"})
    assert unplaced(booking(300, "r", MAY), daily) == {"daily": 0, "r": 200}
    assert unplaced(booking(300, "r", MAY), booking(300, "s", day(2))) == {"r": 0, "s": 0}
    (both,) = plan(GROWING, booking(300, "r", day(2), MAY | {"count": 500})).reservations
    assert (both.targets, both.unplaced, both.reason[:31]) == ({"a": 300}, 100, "from 2027-05-03T09:00:00-04:00:")
    result = plan(GROWING, booking(300, "r", MAY), policy(), deployment(replicas=200))
    assert (result.placements[0].targets, result.reservations[0].unplaced) == ({"a": 200}, 100)


@pytest.mark.parametrize("moment", ["20270302T230000Z", "20270303T080000Z"])
def test_an_all_day_series_exception_may_be_its_organizers_midnight_in_utc(moment):
    event = "DTSTART;VALUE=DATE:20270302\nRRULE:FREQ=DAILY;COUNT=3"
    first, _, third = spans(event)
    assert spans(f"{event}\nEXDATE:{moment}") == [first, third]


def test_a_step_in_a_day_field_restricts_it_as_in_a_cron_job():
    since = int(datetime(2027, 3, 1, tzinfo=UTC).timestamp())
    found = Window(cron="0 9 */2 * MON", duration=60).occurrences(since, since + 8 * 86_400)
    assert [datetime.fromtimestamp(o.start, UTC).day for o in found] == [1, 3, 5, 7, 8, 9]


def test_a_series_that_starts_in_over_a_year_is_checked():
    feed = calendar("DTSTART:20280501T090000Z\nDURATION:PT1H\nRRULE:FREQ=WEEKLY;COUNT=3").encode()
    since = int(datetime(2027, 3, 1, tzinfo=UTC).timestamp())
    assert len(booked(feed, Window(calendar="c"), "r", 1, since, since + 366 * 86_400, ahead=True).windows) == 3


def test_crons_that_first_meet_months_ahead_are_checked():
    crons = {"monthly": "0 9 1 * *", "weekly": "0 9 * * TUE"}
    bookings = [booking(3, name, {"cron": cron, "duration": "2h"}) for name, cron in crons.items()]
    (short,) = (found for found in plan(cluster("a", 4), *bookings).reservations if found.unplaced)
    assert (short.unplaced, short.reason[:15]) == (2, "from 2027-06-01")
