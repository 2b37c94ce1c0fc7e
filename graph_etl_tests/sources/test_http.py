import logging
import threading

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.sources.reader import SourceNotFound
from graph_etl_tests.sources.reading import failure, read

ITEMS = [{"id": number} for number in range(5)]
IDS = list(range(5))


def api(server, path="/items?limit=2", **settings):
    return {"http": {"url": server.url + path, **settings}}


def page(start):
    return ITEMS[start : start + 2]


def after(request):
    """Where this page starts, and where the next does if there is one."""
    start = int(request.query.get("after", 0))
    return start, start + 2 if start < 4 else None


def by_link(request):
    start, following = after(request)
    return {"data": page(start), "links": {"next": following and f"items?limit=2&after={following}"}}


def by_header(request):
    start, following = after(request)
    return 200, {"data": page(start)}, {"Link": f'</items?limit=2&after={following}>; rel="next"'} if following else {}


STYLES = {
    "link": (by_link, {"next": "links.next"}),
    "link header": (by_header, None),
    "number": (lambda r: {"data": page(2 * int(r.query["p"]) - 2)}, {"number": "p"}),
    "number from 0": (lambda r: {"data": page(2 * int(r.query["p"]))}, {"number": "p", "start": 0}),
    "last page repeats": (lambda r: {"data": page(min(4, 2 * int(r.query["p"]) - 2))}, {"number": "p"}),
    "404 past the end": (
        lambda r: {"data": page(2 * int(r.query["p"]) - 2)} if int(r.query["p"]) < 4 else (404, {}, {}),
        {"number": "p"},
    ),
    "offset": (lambda r: {"data": page(int(r.query["o"]))}, {"offset": "o"}),
    "cursor": (lambda r: {"data": page(after(r)[0]), "c": after(r)[1]}, {"cursor": "after", "next": "c"}),
    "last id": (
        lambda r: {"data": page(int(r.query.get("after", -1)) + 1)},
        {"cursor": "after", "next": "data.-1.id"},
    ),
}


@pytest.mark.parametrize("style", STYLES)
def test_each_paging_style(serve, style):
    answer, pages = STYLES[style]
    server = serve(answer)
    assert read(api(server, records="data", pages=pages)).column("id") == IDS
    assert {request.query["limit"] for request in server.seen} == {"2"}


def test_a_page_0_that_was_not_read_fails_the_source(serve):
    server = serve(lambda r: {"data": page(2 * int(r.query["p"])), "total_pages": 3})
    assert "set `start: 0`" in failure(read, api(server, records="data", pages={"number": "p"}))
    assert read(api(server, records="data", pages={"number": "p", "start": 1})).column("id") == IDS[2:]


@pytest.mark.parametrize("zero", [[], page(0), page(4), [{"id": 9}, {"id": 0}], (400, {}, {})])
def test_whatever_an_api_that_counts_from_1_gives_for_page_0(serve, zero):
    server = serve(lambda r: zero if r.query["p"] == "0" else page(2 * int(r.query["p"]) - 2))
    assert read(api(server, pages={"number": "p"})).column("id") == IDS


def test_an_empty_page_with_a_link_is_not_the_end(serve):
    pages = {"/a": {"data": [], "next": "/b"}, "/b": {"data": ITEMS, "next": "/c"}, "/c": {"data": [], "next": "/c"}}
    server = serve(lambda request: pages[request.route])
    assert read(api(server, "/a", records="data", pages={"next": "next"})).column("id") == IDS


@pytest.mark.parametrize(
    ("answer", "pages", "words"),
    [
        ({"data": ITEMS}, {"number": "p"}, "may ignore 'p'"),
        ({"data": ITEMS, "next": "/again"}, {"next": "next"}, "never end"),
        ({"data": ITEMS, "meta": {"next_page": "/2"}}, None, "`next: meta.next_page`"),
        ({"data": ITEMS, "next": "/2"}, {"next": "nxet"}, "`next: next`"),
        ({"error": "quota", "items": []}, None, "Set `records`"),
        (b"<html>", None, "not valid JSON"),
    ],
)
def test_a_read_that_may_be_partial_fails(serve, answer, pages, words):
    assert words in failure(read, api(serve(lambda _: answer), records="data", pages=pages))


def test_only_a_missing_first_page_is_nothing_there(serve):
    server = serve(lambda request: (200, ITEMS, {"Link": "</b>; rel=next"}) if request.route == "/a" else (404, {}, {}))
    for path in ("/a", "/b"):
        with pytest.raises(GraphEtlError, match="404") as caught:
            read(api(server, path))
        assert isinstance(caught.value, SourceNotFound) == (path == "/b")


def test_retries_wait_as_long_as_the_server_asks(serve, monkeypatch):
    monkeypatch.setattr("tenacity.nap.time.sleep", (waits := []).append)
    past = "Wed, 21 Oct 2015 07:28:00 GMT"
    cut = (200, b"[", {"Content-Length": 9})
    answers = iter([(429, {}, {"Retry-After": 42}), (503, {}, {"Retry-After": past}), (500, {}, {}), cut, ITEMS])
    assert read(api(serve(lambda _: next(answers)))).column("id") == IDS
    assert (waits[:2], len(waits)) == ([42, 0], 4)


@pytest.mark.parametrize(
    ("answer", "asked", "words"),
    [
        ((503, {}, {"Retry-After": 0}), 3, "503"),
        ((429, {}, {"Retry-After": 86400}), 1, "86,400 seconds"),
        ((401, {}, {}), 1, "`headers_env`"),
        ((302, {}, {"Location": "/"}), 10, "redirects"),
    ],
)
def test_asking_again_has_an_end(serve, answer, asked, words):
    server = serve(lambda _: answer)
    assert words in failure(read, api(server, retries=2))
    assert len(server.seen) == asked


def test_a_silent_server_times_out(serve):
    done = threading.Event()
    assert "timed out" in failure(read, api(serve(lambda _: done.wait(60)), timeout=0.05, retries=0))
    done.set()


@pytest.mark.parametrize("way", ["link", "redirect"])
def test_secrets_stay_with_the_first_host(serve, monkeypatch, caplog, way):
    monkeypatch.setenv("KEY", "sw0rd\n")
    caplog.set_level(logging.DEBUG)
    other = serve(lambda _: ITEMS)
    onward = (200, [], {"Link": f"<{other.url}/b>; rel=next"}) if way == "link" else (307, {}, {"Location": other.url})
    home = serve(lambda request: onward if request.route == "/moved" else (302, {}, {"Location": "/moved"}))
    url = home.url.replace("//", "//me:sw0rd@") + "/a?key=sw0rd"
    found = read({"http": {"url": url, "headers_env": {"X-Key": "KEY"}, "headers": {"X-Version": "2"}}})
    assert found.places[0] == (f"{home.url}/a", 1)
    assert [request.headers["X-Key"] for request in home.seen] == ["sw0rd", "sw0rd"]
    [request] = other.seen
    assert [request.headers[name] for name in ("X-Key", "Authorization", "X-Version")] == [None, None, "2"]
    assert "sw0rd" not in caplog.text


def test_a_missing_or_broken_secret_is_not_shown(serve, monkeypatch):
    source = api(serve(lambda _: []), headers_env={"X-Key": "NO_SUCH_KEY"})
    assert "needs NO_SUCH_KEY" in failure(read, source)
    monkeypatch.setenv("NO_SUCH_KEY", "sw0rd\nfish")
    assert "sw0rd" not in failure(read, source)


def test_a_partitions_key_stays_one_value(serve):
    server = serve(lambda _: ITEMS)
    keys = ["a&b=/c", ".."]
    read(api(server, "/x/{partition}?q={partition}") | {"partition": {"values": keys}}, keys)
    assert [(request.route.count("/"), request.query) for request in server.seen] == [(2, {"q": key}) for key in keys]
