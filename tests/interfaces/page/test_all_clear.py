"""The overview gives no all-clear that it cannot stand behind."""

from playwright.sync_api import expect
from pydantic import SecretStr

from tests.interfaces.page.driving import address, event, publish, read
from tests.interfaces.page.estate import table, team
from tests.interfaces.page.reading import card, follow, title, visit
from tests.support.redis_server import RedisServer
from tests.support.refusals import paused


def test_a_tasks_failure_shows_under_its_workflows_owner_and_namespace(server):
    publish(
        server,
        [
            event("FAIL", "dag", "nightly", job_facets=team("platform")),
            event("FAIL", "task", "load", namespace="spark", parent=("dag", "nightly"), job_facets=team("sales")),
            event("COMPLETE", "other", "report", job_facets=team("risk")),
        ],
    )
    for scope, total in [({"owner": "platform"}, 1), ({"namespace": "etl"}, 1), ({"owner": "risk"}, 0)]:
        assert read(server, "incidents/board", **scope)["total"] == total, scope


def test_no_owner_of_a_failed_workflow_gets_an_all_clear(page, server):
    owners = ["sales", "risk"]
    for owner in owners:
        task = event("FAIL", f"{owner}.task", "shared", parent=(owner, owner), job_facets=team("platform"))
        publish(server, [task, event("FAIL", owner, owner, job_facets=team(owner))])
    [hidden] = [owner for owner in owners if not read(server, "incidents/board", owner=owner)["total"]]
    visit(page, address(server, owner=hidden))
    expect(title(page)).to_have_text("No incident is known")
    follow(page.get_by_role("link", name="A job has an open failure"))
    expect(page.locator("tbody a")).to_have_text([hidden])


def test_an_all_clear_is_taken_back_while_it_cannot_be_renewed(page, server):
    publish(server, [event("COMPLETE", "1", "load")])
    visit(page, server.url)
    expect(title(page)).to_have_text("No open incidents")
    page.route("**/incidents/board*", lambda route: route.fulfill(status=500))
    publish(server, [event("COMPLETE", "2", "load")])
    expect(title(page)).to_have_text("No incident is known")
    expect(page).to_have_title("Out of date · Overview · Runfold")
    expect(card(page, "Workflows")).to_contain_text("load")
    page.unroute("**/incidents/board*")
    expect(title(page)).to_have_text("No open incidents")
    expect(page).to_have_title("Overview · Runfold")

    page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page).to_have_title("Paused · Overview · Runfold")


def test_a_failed_job_whose_check_has_since_passed_gives_no_all_clear(page, server):
    checked = table("orders", dataQualityAssertions={"assertions": [{"assertion": "unique", "success": False}]})
    publish(server, [event("FAIL", "1", "audit", reads=[checked])])
    passing = table("orders", dataQualityAssertions={"assertions": [{"assertion": "unique", "success": True}]})
    publish(server, [event("ABORT", "2", "audit", reads=[passing], seconds_ago=-1)])
    visit(page, server.url)
    expect(page.get_by_role("link", name="A job has an open failure")).to_be_visible()


def test_a_redis_that_pauses_writes_is_named_on_the_health_screen(page, settings, runfold):
    with RedisServer() as redis:
        server = runfold.serve(settings=settings.model_copy(update={"redis_url": SecretStr(redis.url)}))
        publish(server, [event("COMPLETE", "1", "load")])
        visit(page, f"{server.url}/#/health")
        with paused(redis):
            expect(page.locator("main")).to_contain_text("CLIENT PAUSE")
        expect(page.locator("main")).not_to_contain_text("CLIENT PAUSE")
