"""Replies in the shapes of well-known APIs, from a server on loopback."""

import time
from email.utils import formatdate

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl_tests.sources.reading import failure, read, save_model
from graph_etl_tests.sources.test_http import IDS, ITEMS, api, page


def start_of(request, parameter):
    """Where a page starts, by the digit that ends its cursor, and where the next does if there is one."""
    start = int(request.query.get(parameter, "0")[-1])
    return start, start + 2 if start + 2 < len(ITEMS) else None


def salesforce(request):
    start = int(request.route.partition("-")[2] or 0)
    more = {"nextRecordsUrl": f"/services/data/v66.0/query/01g-{start + 2}"} if start < 4 else {}
    return {"totalSize": 5, "done": not more, **more, "records": page(start)}


def stripe_list(request):
    start = int(request.query.get("starting_after", -1)) + 1
    return {"object": "list", "url": "/v1/customers", "has_more": start + 2 < 5, "data": page(start)}


def stripe_search(request):
    start, following = start_of(request, "page")
    return {"has_more": bool(following), "data": page(start), "next_page": following and f"key{following}"}


def airtable(request):
    start, following = start_of(request, "offset")
    return {"records": page(start)} | ({"offset": f"itrA/rec{following}"} if following else {})


def odata_4(request):
    start, following = start_of(request, "$skiptoken")
    link = {"@odata.nextLink": f"{request.server.url}/items?$skiptoken={following}"} if following else {}
    return {"@odata.count": 5, "value": page(start), **link}


def odata_2(request):
    start, following = start_of(request, "$skiptoken")
    link = {"__next": f"{request.server.url}/items?$skiptoken={following}"} if following else {}
    return {"d": {"__count": "5", "results": page(start), **link}}


def next_link(number):
    return {"Link": f'</items?page={number + 1}>; rel="next"'} if number < 3 else {}


def github_search(request, total=5, incomplete=False):
    number = int(request.query.get("page", 1))
    body = {"total_count": total, "incomplete_results": incomplete and number == 2, "items": page(2 * number - 2)}
    return 200, body, next_link(number)


def wordpress(request, totals=True, code="rest_post_invalid_page_number"):
    if (number := int(request.query.get("page", 1))) > 3:
        return 400, {"code": code, "data": {"status": 400}}, {}
    return 200, page(2 * number - 2), next_link(number) | ({"X-WP-Total": 5, "X-WP-TotalPages": 3} if totals else {})


# The server, `records`, `pages`, and what the refusal says without `pages`.
APIS = {
    "Salesforce": (salesforce, "records", {"next": "nextRecordsUrl"}, "`next: nextRecordsUrl`."),
    "Stripe list": (stripe_list, "data", {"cursor": "starting_after", "next": "data.-1.id"}, "(has_more: true)"),
    "Stripe search": (stripe_search, "data", {"cursor": "page", "next": "next_page"}, "`next: next_page`, and with"),
    "Airtable": (airtable, "records", {"cursor": "offset", "next": "offset"}, "`next: offset`, and with `cursor`"),
    "OData 4": (odata_4, "value", {"next": "@odata.nextLink"}, '`next: "@odata.nextLink"`.'),
    "OData 2": (odata_2, "d.results", {"next": "d.__next"}, "`next: d.__next`."),
    "GitHub search": (github_search, "items", None, None),
    "WordPress by link": (wordpress, None, None, None),
    "WordPress by number": (wordpress, None, {"number": "page"}, None),
    "400 with only a code": (lambda request: wordpress(request, totals=False), None, {"number": "page"}, None),
    "400 with only a total": (lambda request: wordpress(request, code="bad"), None, {"number": "page"}, None),
}


@pytest.mark.parametrize("name", APIS)
def test_each_api_is_read_whole_or_its_setting_is_named(serve, name):
    answer, records, pages, said = APIS[name]
    server = serve(answer)
    assert read(api(server, records=records, pages=pages)).column("id") == IDS
    if said:
        assert said in failure(read, api(server, records=records))
        assert read(api(server, records=records, check_complete=False)).column("id") == [0, 1]


def test_a_first_page_deletes_nothing(serve, latest_project):
    server = serve(stripe_list)
    for pages in ({"cursor": "starting_after", "next": "data.-1.id"}, None):
        save_model(api(server, records="data", pages=pages), delete="missing", max_delete="100%")
        if pages:
            latest_project.load()
    with pytest.raises(GraphEtlError, match="has_more: true"):
        latest_project.load()
    assert latest_project.nodes("N") == ITEMS


def test_other_ways_to_say_that_there_is_more(serve):
    signs = [
        ({"meta": {"pagination": {"total": 6}}}, {}, "has 6 rows by meta.pagination.total, and gave 5"),
        ({"total_pages": 2}, {}, "has 2 pages by total_pages, and gave 1"),
        ({}, {"X-Total-Count": 9}, "has 9 rows by the header x-total-count"),
        ({}, {"Content-Range": "0-4/9"}, "has 9 rows by the header Content-Range"),
        ({}, {"X-Next-Page": 2}, "at the header x-next-page"),
        ({"pageInfo": {"hasNextPage": True}}, {}, "pageInfo.hasNextPage: true"),
        ({"isLast": False}, {}, "isLast: false"),
        ({"offset": 0, "limit": 5}, {}, "a full page (limit: 5)"),
        ({"paging": {"next": {"after": "5"}}}, {}, "`next: paging.next.after`, and with `cursor`"),
        ({"_links": {"next": {"href": "/2"}}}, {}, "`next: _links.next.href`."),
        ({"links": [{"rel": "next", "href": "/2"}]}, {}, "a further page in links"),
    ]
    server = serve(None)
    for keys, headers, said in signs:
        server.answer = lambda _, keys=keys, headers=headers: (200, {"data": ITEMS, **keys}, headers)
        assert said in failure(read, api(server, records="data"))


def test_a_whole_reply_is_not_refused(serve):
    whole = [
        {"total": 5, "offset": 0, "limit": 5},
        {"offset": "0", "limit": 100, "next": None},
        {"has_more": False, "cursor": "abc"},
        {"invoice": {"total": 250, "done": False}, "next_billing_date": "2030-01-01"},
        {"owners": {"data": ITEMS, "has_more": True, "next": "/2", "total": 9}},
    ]
    server = serve(None)
    for keys in whole:
        server.answer = lambda _, keys=keys: {"data": ITEMS, **keys}
        assert read(api(server, records="data")).column("id") == IDS


def capped(past_the_cap, **keys):
    """An API that gives two pages by offset, and then this answer."""

    def answer(request):
        return {"items": page(offset), **keys} if (offset := int(request.query["o"])) < 4 else past_the_cap

    return answer


@pytest.mark.parametrize(
    ("answer", "pages", "said"),
    [
        (lambda request: github_search(request, total=1720), None, "has 1,720 rows by total_count, and gave 5"),
        (lambda request: github_search(request, incomplete=True), None, "results are incomplete"),
        (capped((400, {}, {})), {"offset": "o"}, "no total shows that 4 rows are all"),
        (capped((400, {}, {}), count=2), {"offset": "o"}, "no total shows that 4 rows are all"),
        (capped((422, {}, {}), total=5), {"offset": "o"}, "no total shows that 4 rows are all"),
        (capped((404, {}, {}), has_more=True), {"offset": "o"}, "has_more: true"),
        (capped({"items": [], "total": 4}, total=5), {"offset": "o"}, "has 5 rows by total, and gave 4"),
        (capped({"items": [], "error": "quota"}), {"offset": "o"}, "no rows, and an error at error"),
        (capped({"items": [], "errors": [{"message": "timeout"}]}), {"offset": "o"}, "an error at errors"),
        (capped({"items": page(2)}, total=5), {"offset": "o"}, "has 5 rows by total, and gave 4"),
        (lambda _: {"items": ITEMS, "has_more": True, "c": None}, {"cursor": "c", "next": "c"}, "has_more: true"),
    ],
)
def test_an_api_that_stops_early_fails(serve, answer, pages, said):
    assert said in failure(read, api(serve(answer), records="items", pages=pages))


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", (taken := []).append)
    return taken


def test_a_spent_rate_limit_is_waited_out(serve, pauses):
    now = 1_700_000_000
    spent = {"Date": formatdate(now, usegmt=True), "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": now + 3000}
    refusals = [
        ((403, {"message": "API rate limit exceeded"}, spent), [3000]),
        ((429, {}, spent | {"X-RateLimit-Reset": (now + 20) * 1000}), [20]),
        ((429, {}, {"RateLimit-Remaining": 0, "RateLimit-Reset": 7}), [7]),
        ((403, {}, spent | {"Retry-After": 5}), [5]),
        ((403, {"message": "You have exceeded a secondary rate limit."}, spent | {"X-RateLimit-Remaining": 14}), [60]),
        ((403, [{"errorCode": "REQUEST_LIMIT_EXCEEDED"}], {}), [60]),
        ((429, {"error": {"code": "rate_limit"}}, {}), [60]),
    ]
    server = serve(lambda _: answers.pop(0))
    for refusal, expected in refusals:
        answers, pauses[:] = [refusal, ITEMS], []
        assert (read(api(server)).column("id"), pauses) == (IDS, expected)


def test_a_limit_that_names_no_pause_slows_the_read(serve, pauses, caplog):
    server = serve(lambda request: (429, {}, {}) if len(server.seen) in (2, 3) else airtable(request))
    assert read(api(server, records="records", pages={"cursor": "offset", "next": "offset"})).column("id") == IDS
    assert pauses == [60, 120, 0.25]
    assert "Its rate limit is spent. Asking again in 120 seconds." in caplog.text


def test_a_spent_limit_is_told_from_a_lack_of_rights(serve, pauses):
    message = failure(read, api(serve(lambda _: (403, [{"errorCode": "REQUEST_LIMIT_EXCEEDED"}], {})), retries=1))
    assert "rate limit is spent" in message and "headers_env" not in message
    denied = (403, {"message": "Resource not accessible"}, {"X-RateLimit-Remaining": 59, "X-RateLimit-Reset": 30})
    assert "`headers_env`" in failure(read, api(serve(lambda _: denied)))
    assert pauses == [60]
