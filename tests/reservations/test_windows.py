import asyncio
from datetime import UTC, datetime
from pathlib import Path

import pytest
from aiohttp import web
from builders import NOW, booking, cluster, day, reservation, thing
from clusters import run

from moorage.fleet.observe.calendar_feeds import fetch
from moorage.model.calendars.feeds import booked
from moorage.model.calendars.windows import Window
from moorage.model.core.errors import FieldError

WEEKLY = (
    "DTSTART;TZID=Europe/Berlin:20270322T090000\nDTEND;TZID=Europe/Berlin:20270322T100000\nRRULE:FREQ=WEEKLY;COUNT=3"
)
TODAY = "DTSTART:20270301T090000Z\nDTEND:20270301T170000Z"


def calendar(*events):
    blocks = [
        f"BEGIN:VEVENT\n{'' if 'UID' in event else f'UID:{n}{chr(10)}'}{event}\nEND:VEVENT\n"
        for n, event in enumerate(events)
    ]
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{''.join(blocks)}END:VCALENDAR\n".replace("\n", "\r\n")


def planned(cli, *events, **window):
    Path("events.ics").write_text(calendar(*events), newline="")
    return cli.on("plan", [cluster("a", 1000), booking(4, "r", {"calendar": "events.ics", **window})], "-o", "json")


def windows(done):
    return [(w["start"][5:16], w["end"][5:16], w["count"]) for w in done.json["reservations"][0]["windows"]]


def test_a_series_keeps_its_local_time_and_honours_exceptions(cli):
    moved = "UID:s\nRECURRENCE-ID;TZID=Europe/Berlin:20270329T090000\nDTSTART:20270330T120000Z\nDTEND:20270330T130000Z"
    first = ("03-22T08:00", "03-22T09:00", 4)
    assert windows(planned(cli, WEEKLY)) == [first, ("03-29T07:00", "03-29T08:00", 4)]
    assert windows(planned(cli, f"{WEEKLY}\nEXDATE:20270329T070000Z")) == [first]
    assert windows(planned(cli, moved, f"UID:s\n{WEEKLY}")) == [first, ("03-30T12:00", "03-30T13:00", 4)]
    assert windows(planned(cli, f"{moved}\nSTATUS:CANCELLED", f"UID:s\n{WEEKLY}")) == [first]
    assert windows(planned(cli, WEEKLY.replace("Europe/Berlin", "W. Europe Standard Time")))[1][0] == "03-29T07:00"


def test_all_day_and_floating_events_are_in_the_windows_zone(cli):
    events = (
        "DTSTART;VALUE=DATE:20270302\nDTEND;VALUE=DATE:20270304",
        "DTSTART;VALUE=DATE:20270303",
        "DTSTART:20270305T090000\nDURATION:PT1H",
    )
    assert windows(planned(cli, *events, timeZone="America/New_York")) == [
        ("03-02T05:00", "03-04T05:00", 4),
        ("03-03T05:00", "03-04T05:00", 4),
        ("03-05T14:00", "03-05T15:00", 4),
    ]


@pytest.mark.parametrize(
    ("description", "count"),
    [
        ("r: 7", 7),
        ("<p>x</p><p>r:&nbsp\\;<b>7</b></p>", 7),
        ("our: 9\\nr : 7\\nrs: 8", 7),
        ("for <30 people\\nr: 7\\nlevel > 2", 7),
        ("r: 900", 50),
        ("s: 7", 4),
        ("r: many", 4),
    ],
)
def test_a_description_may_give_the_count(cli, description, count):
    done = planned(
        cli,
        f"{TODAY}\nSUMMARY:A Workshop\nDESCRIPTION:{description}",
        f"{TODAY}\nSUMMARY:Lunch",
        match="(?i)workshop",
        maxCount=50,
    )
    assert ([w[2] for w in windows(done)], done.codes) == ([count], {"BadEvent"} if "many" in description else set())


@pytest.mark.parametrize(
    "bad",
    [
        "DTSTART:tomorrow",
        "DTEND:20270301T170000Z",
        f"{TODAY}\nRRULE:FREQ=SOMETIMES",
        f"{TODAY}\nRRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30",
        "DTSTART;TZID=Mars/Olympus:20270302T090000",
        f"{TODAY}\nRRULE:FREQ=DAILY\nEXDATE;TZID=Mars/Olympus:20270302T090000",
        f"{TODAY}\nRDATE;VALUE=PERIOD;TZID=Mars/Olympus:20270302T090000/PT1H",
        f"{TODAY}\nRRULE:FREQ=DAILY\nEXRULE:FREQ=WEEKLY",
        f"{TODAY}\nRRULE:FREQ=DAILY;INTERVAL=0",
    ],
)
def test_a_bad_event_is_told_and_spoils_no_other(cli, bad):
    done = planned(cli, f"SUMMARY:Broken\n{bad}", TODAY)
    assert (len(windows(done)), '"Broken" books nothing' in done.json["warnings"][0]["message"]) == (1, True)


def read(text, **window):
    today = int(NOW.replace(hour=0).timestamp())
    return booked(text.encode(), Window(calendar="x", **window), "r", 1, today, today + 31 * 86_400)[:2]


def numbers(count):
    return ",".join(map(str, range(count)))


@pytest.mark.parametrize("rule", ["SECONDLY", f"YEARLY;BYDAY=MO,TU,WE;BYHOUR={numbers(24)};BYMINUTE={numbers(60)}"])
def test_a_rule_that_costs_too_much_is_stopped(rule):
    found, (fault,) = read(calendar(f"SUMMARY:Costly\n{TODAY}\nRRULE:FREQ={rule}", TODAY))
    assert (len(found), "passes the limit on the search for dates" in fault) == (1, True)


@pytest.mark.parametrize("end", ["UNTIL=20200102T000000Z", "COUNT=10"])
def test_a_rule_that_has_ended_may_have_repeated_often(end):
    ended = f"DTSTART:20200101T090000Z\nRRULE:FREQ=MINUTELY;{end}"
    assert len(read(calendar(ended, TODAY))[0]) == 1


def test_a_calendar_that_comes_to_recur_too_much_releases_nothing(cli):
    objects = [cluster("a"), booking(4, "r", {"calendar": "events.ics"})]
    sync_plan = "DTSTART:19900301T090000Z\nDURATION:PT8H\nRRULE:FREQ=DAILY"
    costly = ["DTSTART:19710101T000000Z\nRRULE:FREQ=MINUTELY"] * 5
    runs = []
    for events in ((*costly, sync_plan), (sync_plan,), (*costly, sync_plan)):
        Path("events.ics").write_text(calendar(*events), newline="")
        runs.append(cli.render(objects))
    refused, good, kept = runs
    assert (refused.status, "limit on following rules" in refused.err) == (1, True)
    assert (windows(kept), "CalendarFailed" in kept.codes) == (windows(good), True)


def test_an_override_may_move_all_later_dates_but_not_from_ages_ahead():
    def moved(day):
        override = f"UID:s\nRECURRENCE-ID;RANGE=THISANDFUTURE:{day}T090000Z\nDTSTART:20270303T110000Z\nDURATION:PT1H"
        return read(calendar(f"UID:s\n{TODAY}\nRRULE:FREQ=DAILY", override))

    assert [window.start % 86_400 // 3600 for window in moved("20270303")[0][:4]] == [9, 9, 11, 11]
    assert "passes the limit" in moved("90000101")[1][0]


def test_a_pattern_may_repeat_a_group_but_not_take_for_ever():
    assert len(read(calendar(f"{TODAY}\nSUMMARY:lab lab 1", TODAY), match="(lab )+")[0]) == 1
    with pytest.raises(FieldError, match="limit of 2 seconds"):
        read(calendar(f"{TODAY}\nSUMMARY:{'a' * 150}!"), match="(a|aa|a?a)+$")


@pytest.mark.parametrize(
    ("event", "copies", "told"),
    [(f"{TODAY}\nRRULE:FREQ=HOURLY", 1000, "limit of 5,000 events"), (TODAY, 10_000, "limit of 50,000 lines")],
    ids=["hourly", "single"],
)
def test_a_huge_calendar_is_refused(event, copies, told):
    with pytest.raises(FieldError, match=told):
        read(calendar(*[event] * copies))


def test_history_counts_towards_no_limit():
    assert len(read(calendar(*["DTSTART:20270101T090000Z\nDURATION:PT1H"] * 10_000, TODAY))[0]) == 1


@pytest.mark.parametrize(
    ("rule", "days"),
    [
        ("MONTHLY;BYDAY=2TU", [9]),
        ("MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1", [31]),
        ("YEARLY;BYMONTH=3;BYMONTHDAY=20", [20]),
        ("WEEKLY;INTERVAL=2;BYDAY=TU;UNTIL=20270320T000000Z", [2, 16]),
    ],
)
def test_ordinary_rules_are_followed(rule, days):
    found, faults = read(calendar(f"DTSTART:20260106T090000Z\nDTEND:20260106T100000Z\nRRULE:FREQ={rule}"))
    assert ([datetime.fromtimestamp(window.start, UTC).day for window in found], faults) == (days, [])


def spans(*events, header="", **window):
    """In UTC. Berlin's clocks go forward on 28 March."""
    text = calendar(*events).replace("VERSION", f"{header}\nVERSION").replace("@", ";TZID=Europe/Berlin:")
    found, faults = read(text, **window)
    assert not faults
    return [" to ".join(f"{datetime.fromtimestamp(moment, UTC):%d %H}" for moment in w[:2]) for w in found]


def test_an_exception_spares_the_date_that_is_its_zones_offset_away():
    series = "UID:s\nDTSTART@20270302T090000\nDURATION:PT1H\nRRULE:FREQ=HOURLY;COUNT=3"
    others = ["02 08 to 02 09", "02 10 to 02 11"]
    for when in ("@20270302T100000", ":20270302T090000Z"):
        moved = f"UID:s\nRECURRENCE-ID{when}\nDTSTART:20270305T090000Z\nDURATION:PT2H"
        assert spans(f"{series}\nEXDATE{when}") == others
        assert spans(series, moved) == [*others, "05 09 to 05 11"]


@pytest.mark.parametrize(
    ("event", "last"),
    [
        ("DTSTART@20270327T220000\nDURATION:PT8H", "27 21 to 28 05"),
        ("DTSTART@20270327T220000\nDURATION:PT24H", "27 21 to 28 21"),
        ("DTSTART@20270327T220000\nDURATION:P1DT1H", "27 21 to 28 21"),
        ("DTSTART@20270322T220000\nDURATION:P1W", "22 21 to 29 20"),
        ("DTSTART@20270327T220000\nDTEND@20270328T060000", "27 21 to 28 04"),
        ("DTSTART@20270327T220000\nDTEND:20270328T060000Z", "27 21 to 28 06"),
        ("DTSTART@20270320T220000\nDTEND@20270321T060000\nRRULE:FREQ=WEEKLY", "27 21 to 28 05"),
        ("DTSTART@20270320T220000\nRDATE;VALUE=PERIOD:20270327T210000Z/20270328T060000Z", "27 21 to 28 06"),
        ("DTSTART;VALUE=DATE:20270321\nRRULE:FREQ=WEEKLY", "27 23 to 28 22"),
    ],
)
def test_hours_are_exact_and_days_follow_the_clock(event, last):
    assert spans(event, time_zone="Europe/Berlin")[-1] == last


@pytest.mark.parametrize(
    "event",
    [
        "DTSTART@20270302T090000\nRRULE:FREQ=DAILY;UNTIL=20270304T080000Z",
        "DTSTART@20270302T090000\nRRULE:FREQ=DAILY;UNTIL=20270304",
        "DTSTART@20270302T090000\nRRULE:FREQ=MONTHLY;BYMONTHDAY=2,3,4;INTERVAL=2;UNTIL=99991231T235959Z",
        "DTSTART:20270302T220000\nRRULE:FREQ=DAILY;UNTIL=20270304T220000",
        "DTSTART;VALUE=DATE:20270302\nRRULE:FREQ=DAILY;UNTIL=20270304",
        "DTSTART;VALUE=DATE:20270302\nRRULE:FREQ=DAILY;UNTIL=20270304;BYHOUR=9,10",
    ],
)
def test_until_includes_its_own_date(event):
    assert [span[:2] for span in spans(event)] == ["02", "03", "04"]


def test_a_date_of_an_all_day_series_may_be_named_by_its_midnight():
    series = "UID:s\nDTSTART;VALUE=DATE:20270302\nRRULE:FREQ=DAILY;COUNT=3\nEXDATE@20270303T000000"
    moved = "UID:s\nRECURRENCE-ID@20270304T000000\nDTSTART@20270306T090000\nDURATION:PT1H"
    assert spans(series, moved) == ["02 00 to 03 00", "06 08 to 06 09"]


@pytest.mark.parametrize("end", ["P20D", "20270312T090000Z"])
def test_a_period_that_outlasts_its_series_events_is_booked_to_its_end(end):
    event = f"DTSTART:20270102T090000Z\nDURATION:PT1H\nRDATE;VALUE=PERIOD:20270220T090000Z/{end}"
    assert spans(event) == ["20 09 to 12 09"]


def test_a_cancellation_needs_no_start():
    series = f"UID:s\n{TODAY}\nRRULE:FREQ=DAILY;COUNT=2"
    assert spans(series, "UID:s\nRECURRENCE-ID:20270301T090000Z\nSTATUS:CANCELLED") == ["02 09 to 02 17"]


def test_the_feeds_own_zone_yields_to_the_windows():
    header, floating = "X-WR-TIMEZONE:Europe/Berlin", "DTSTART:20270302T090000\nDURATION:PT1H"
    assert spans(floating, header=header) == ["02 08 to 02 09"]
    assert spans(floating, header=header, time_zone="America/New_York") == ["02 14 to 02 15"]
    weekly = "DTSTART:20270322T090000Z\nDURATION:PT1H\nRRULE:FREQ=WEEKLY"
    assert (spans(weekly)[1], spans(weekly, header=header)[1]) == ("29 09 to 29 10", "29 08 to 29 09")


def test_two_feeds_may_give_one_name_to_different_zones():
    def hour(offset):
        rules = f"DTSTART:16010101T000000\nTZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}"
        zone = f"BEGIN:VTIMEZONE\nTZID:Customized Time Zone\nBEGIN:STANDARD\n{rules}\nEND:STANDARD\nEND:VTIMEZONE\n"
        event = 'DTSTART;TZID="Customized Time Zone":20270302T090000\nDURATION:PT1H'
        found, _ = read(calendar(event, event).replace("VERSION", f"{zone}VERSION"))
        return [window.start % 86_400 // 3600 for window in found]

    assert (hour("+0100"), hour("-0500")) == ([8, 8], [14, 14])


def test_a_cron_window_lasts_its_duration_past_the_days_that_it_names(cli):
    held = reservation(windows=[{"cron": "0 22 * * SUN", "duration": "15h"}])
    assert cli.on("plan", [cluster("a"), held], "-o", "json").json["reservations"][0]["active"]


@pytest.mark.parametrize(
    ("window", "told"),
    [
        ({"start": day(1)["start"]}, "needs an end"),
        ({"cron": "0 9 * * *"}, "needs a duration"),
        ({"cron": "0 25 * * *", "duration": "1h"}, "cannot read the cron"),
        ({"cron": "* * * * *", "duration": "1m"}, "limit of 5,000"),
        ({"cron": "0 9 * * *", "duration": "1h", "timeZone": "Europe/Berln"}, 'Did you mean "Europe/Berlin"'),
        (day(1) | {"cron": "0 9 * * *"}, "exactly one way"),
        ({"calendar": "absent.ics"}, "cannot read absent.ics"),
        ({"calendar": "in.json"}, "not a whole iCalendar"),
        ({"calendar": "x.ics", "match": "(a{999}){999}"}, "passes a limit"),
        ({"urlSecretRef": {"name": "feed", "namespace": "other"}}, "reservation's namespace"),
    ],
)
def test_a_bad_window_is_an_error(cli, window, told):
    done = cli.on("plan", [booking(4, "r", window)])
    assert (done.status, told in done.err, "in.json:" in done.err) == (1, True, True), done.err


@pytest.fixture
def feed():
    answers = {}

    async def handler(request):
        answer = answers[request.path] if "Chrome/" in request.headers["User-Agent"] else (500, {})
        return (
            web.Response(text=answer) if isinstance(answer, str) else web.Response(status=answer[0], headers=answer[1])
        )

    async def start():
        runner = web.ServerRunner(web.Server(handler))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    runner = run(start())
    yield f"127.0.0.1:{runner.addresses[0][1]}", answers
    run(runner.cleanup())


@pytest.mark.parametrize(
    "failure", [(500, {}), "<html>Sign in</html>", calendar(TODAY)[:-20], "x" * 6_000_000], ids=range(4)
)
def test_a_feed_that_fails_keeps_its_last_good_windows_and_its_address_secret(cli, feed, failure):
    host, answers = feed
    address = thing("Secret", "feed", api="v1", stringData={"url": f"http://{host}/private-7f3a"})
    objects = [cluster("a"), address, booking(4, "r", {"urlSecretRef": {"name": "feed"}})]
    answers["/private-7f3a"] = failure
    runs = [cli.render(objects)]
    assert (runs[0].status, Path("out").exists()) == (1, False)
    for answer, codes in ((calendar(TODAY), set()), (failure, {"CalendarFailed"})):
        answers["/private-7f3a"] = answer
        runs.append(cli.render(objects))
        assert (windows(runs[-1]), runs[-1].codes - {"NeedsController"}) == ([("03-01T09:00", "03-01T17:00", 4)], codes)
    assert "7f3a" not in repr([runs, cli.files()])


def test_a_redirect_must_stay_among_the_allowed_hosts(feed):
    host, answers = feed
    answers |= {
        "/here": (302, {"Location": "/real"}),
        "/away": (302, {"Location": f"http://{host.replace('127.0.0.1', 'localhost')}/real"}),
    }
    answers["/real"] = calendar(TODAY)
    assert asyncio.run(fetch(f"http://{host}/here", host.__eq__)) == answers["/real"].encode()
    assert "not among" in asyncio.run(fetch(f"http://{host}/away", host.__eq__))
