"""Drives the dashboard in Chromium. `api/clients.rs` runs each class in an elastic cluster of its own."""

import http.server
import os
import re
import shlex
import shutil
import subprocess
import threading
import time
import unittest
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

# It ends a test that hangs, and measures nothing.
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)
MARKUP = "<script>window.ran=1</script><img src=x onerror='window.ran=1'>"


def sh(line, user=None):
    groups = {"group": user, "extra_groups": []} if user else {}
    done = subprocess.run(line, shell=True, user=user, **groups, capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout.strip()


def submit(options, script="sleep 600", user=None):
    return sh(f"sbatch --parsable {options} --wrap {shlex.quote(script)}", user)


def until(line, expected):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while (seen := sh(line)) != expected:
        assert time.monotonic() < deadline, (line, seen)
        time.sleep(0.1)


class Browser(unittest.TestCase):
    url = os.environ["SLURMRESTD_URL"]

    @classmethod
    def setUpClass(cls):
        playwright = cls.enterClassContext(sync_playwright())
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        cls.browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[only_loopback, "--disable-gpu", "--no-proxy-server"],
        )

    def setUp(self):
        self.faults = []
        self.addCleanup(lambda: self.assertEqual(self.faults, []))

    def blank(self, **options):
        context = self.enterContext(self.browser.new_context(**options))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", self.faults.append)
        page.on("console", lambda it: "Content Security" in it.text and self.faults.append(it.text))
        page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or self.faults.append(it.url))
        return page

    def open(self, path="", user=None, **options):
        page = self.blank(**options)
        page.goto(sh("drover web --print", user))
        expect(page.get_by_role("region", name="Nodes")).to_be_visible()
        page.goto(f"{self.url}/#/{path}")
        return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tile(page, label):
    return page.locator(f"[data-tile='{label}']")


class Jobs(Browser):
    def test_a_job_is_released_followed_held_to_account_and_cancelled(self):
        page = self.open("jobs")
        script = (
            "echo started; until [ -e gate ]; do sleep 0.1; done; printf '10%%\\r\\033[1m99%%\\303'; sleep 2;"
            "printf '\\251\\n'; exec perl -e '$x = 1 x $ARGV[0]; sleep 600' 100000000"
        )
        job = submit("--hold -J trainer -c2 --mem=1G -t10", script)
        page.get_by_role("link", name=job, exact=True).click()
        expect(page.get_by_role("region", name="Why")).to_contain_text("held")
        expect(page.get_by_text("Nothing yet.")).to_be_visible()
        button(page, "Release").click()
        output = page.get_by_role("log", name="Output")
        expect(output).to_have_text("started")
        Path("gate").touch()
        expect(output).to_have_text("started\n99%é")
        expect(tile(page, "Memory used")).to_contain_text(re.compile(r"\d{2,3} MiB.*of 1 GiB asked for"))
        expect(tile(page, "CPUs used")).to_contain_text("of 2 asked for")
        expect(tile(page, "Cost")).to_contain_text(re.compile(r"at \$[1-9][\d.]*/h"))
        expect(page.get_by_role("region", name="Timeline")).to_contain_text("Started on cpu-")
        button(page, "Script").click()
        expect(page.get_by_role("log", name="Script")).to_contain_text("echo started")

        button(page, "Cancel").click()
        button(page, "Go back").click()
        self.assertEqual(sh(f"squeue -hj {job} -o %T"), "RUNNING")
        button(page, "Cancel").click()
        button(page, "Cancel job").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
        expect(button(page, "Cancel")).to_be_hidden()

    def test_holding_the_waiting_tasks_of_an_array_leaves_the_others(self):
        array = submit("-J sweep --array=1-9%1")
        self.addCleanup(sh, f"scancel {array}")
        until(f"squeue -hj {array}_1 -o %T", "RUNNING")
        page = self.open("jobs?q=sweep&stage=pending")
        page.get_by_role("link", name=f"{array}_[2-9%1]").click()
        button(page, "Hold").click()
        expect(button(page, "Release")).to_be_visible()
        self.assertRegex(sh(f"squeue -hj {array} -S t -o %r"), r"^JobHeld\w+\nNone$")

    def test_a_component_shows_its_jobs_output_and_is_cancelled_with_the_rest(self):
        job = submit("-J pair -n1 : -n1", "echo shared; sleep 600")
        page = self.open(f"jobs?q={job}%2B1")
        page.get_by_role("link", name=f"{job}+1").click()
        expect(page.get_by_role("log", name="Output")).to_have_text("shared")
        button(page, "Cancel").click()
        expect(page.get_by_role("dialog")).to_contain_text("all of the job's components")
        page.go_back()
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.go_forward()
        button(page, "Cancel").click()
        button(page, "Cancel job").click()
        page.get_by_role("link", name=f"all of {job}").click()
        until(f"squeue -hj {job}", "")
        page.reload()
        expect(page.locator("td.state")).to_have_text(["Cancelled"] * 2)

    def test_the_list_is_searched_filtered_sorted_and_paged(self):
        sh("for n in $(seq 10 69); do sbatch -QH -J many-$n --wrap true; done")
        page = self.open("jobs")
        rows = page.locator("tbody tr")
        page.get_by_role("searchbox").press_sequentially("MANY")
        expect(page.get_by_text("1\u201350 of 60 rows")).to_be_visible()
        expect(page.get_by_role("searchbox")).to_be_focused()
        button(page, "Name").click()
        button(page, "Next").click()
        expect(rows).to_have_count(10)
        expect(rows.first).to_contain_text("many-60")
        page.reload()
        expect(rows.first).to_contain_text("many-60")
        page.get_by_label("Partition").select_option("doomed")
        expect(page.get_by_text("No job matches.")).to_be_visible()
        button(page, "Clear the filters").click()
        expect(rows).to_have_count(50)
        page.goto(f"{self.url}/#/jobs/999999")
        expect(page.get_by_text("There is no job 999999.")).to_be_visible()

    def test_markup_stays_text(self):
        quoted = shlex.quote(MARKUP)
        job = submit(f"-J {quoted} --comment {quoted}", f"echo {quoted}; srun -J {quoted} sleep 600")
        self.addCleanup(sh, f"scancel {job}")
        page = self.open("jobs?q=onerror")
        expect(page.locator("td.name")).to_have_text(MARKUP)
        page.get_by_role("link", name=job, exact=True).click()
        for part in ("Output", "Details", "Steps"):
            expect(page.get_by_role("region", name=part)).to_contain_text(MARKUP)
        button(page, "Cancel").click()
        expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
        expect(page.locator("body script, main img, dialog img")).to_have_count(0)
        self.assertIsNone(page.evaluate("window.ran"))


class Nodes(Browser):
    def test_the_overview_follows_a_node_that_is_started_drained_and_resumed(self):
        page = self.open()
        cell = page.locator("[data-node='cpu-2']")
        expect(cell).to_have_attribute("title", "cpu-2: off")
        job = submit("-w cpu-2")
        expect(cell).to_have_attribute("title", "cpu-2: partly used, 1 of 2 CPUs")
        expect(tile(page, "Running")).to_contain_text("1")
        expect(page.get_by_role("slider", name="Spend")).to_have_attribute(
            "aria-valuetext", re.compile(r"\$360")
        )
        expect(page.get_by_role("slider", name="Queue")).to_have_attribute(
            "aria-valuetext", re.compile("Running 1")
        )

        cell.click()
        expect(page.get_by_role("region", name="Boot")).to_contain_text("ready in")
        expect(page.get_by_role("link", name=job, exact=True)).to_be_visible()
        button(page, "Read it now").click()
        expect(page.get_by_role("log", name="Console log")).to_contain_text("registered")
        button(page, "Drain").click()
        page.get_by_label("Reason").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Draining")
        self.assertEqual(sh("sinfo -hn cpu-2 -p main -o %E"), MARKUP)
        expect(page.get_by_role("region", name="Why")).to_contain_text(MARKUP)
        button(page, "Resume").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Partly used")
        expect(page.get_by_role("region", name="Events")).to_contain_text("Ready")
        self.assertIsNone(page.evaluate("window.ran"))

    def test_a_boot_that_fails_is_told_of_with_its_console(self):
        page = self.open()
        job = submit("-p doomed")
        expect(page.locator("section", has_text="Needs attention")).to_contain_text("bad-1 failed to boot")
        sh(f"scancel {job}")
        page.locator("[data-node='bad-1']").click()
        expect(page.get_by_role("region", name="Events")).to_contain_text("The instance ended")
        expect(page.get_by_role("region", name="Console log")).not_to_contain_text("No console log")


class Everywhere(Browser):
    def test_the_keyboard_alone_reaches_a_node_and_cancels_a_job(self):
        job = submit("--hold -J typed")
        page = self.open()

        def tab_to(target):
            for _ in range(30):
                if target.evaluate("it => it === document.activeElement"):
                    return
                page.keyboard.press("Tab")
            self.fail(f"Tab does not reach {target}")

        tab_to(page.locator("[data-node='cpu-1']"))
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text("cpu-2")
        page.keyboard.press("/")
        expect(page.get_by_role("searchbox")).to_be_focused()
        page.keyboard.type("typed")
        expect(page.locator("tbody tr")).to_have_count(1)
        for target in (
            page.get_by_role("link", name=job, exact=True),
            button(page, "Cancel"),
            button(page, "Cancel job"),
        ):
            tab_to(target)
            page.keyboard.press("Enter")
        until(f"squeue -ht all -j {job} -o %T", "CANCELLED")

    def test_each_page_fits_a_phone_in_either_theme(self):
        job = submit(f"-w cpu-1 -J {'long' * 40}", f"echo {'wide' * 200}; sleep 600")
        until(f"squeue -hj {job} -o %T", "RUNNING")
        page = self.open(viewport={"width": 360, "height": 700}, color_scheme="dark")
        for path, last in (
            ("", ".chart"),
            ("jobs", "tbody"),
            (f"jobs/{job}", ".terminal"),
            ("nodes/cpu-1", ".events"),
        ):
            page.goto(f"{self.url}/#/{path}")
            expect(page.locator(last).first).to_be_visible()
            self.assertLessEqual(page.evaluate("document.documentElement.scrollWidth"), 360, path)
        expect(page.locator("html")).to_have_css("background-color", "rgb(14, 17, 22)")
        button(page, "Use the light theme").click()
        page.reload()
        expect(page.locator("html")).to_have_css("background-color", "rgb(245, 246, 248)")

    def test_an_outage_is_shown_and_passes(self):
        page = self.open()
        sh('pid=$(cat "$DROVER_DIR/controller.pid"); kill -9 "$pid"')
        try:
            expect(page.get_by_text("The cluster does not answer.").first).to_be_visible()
            expect(tile(page, "Running")).to_be_visible()
        finally:
            sh("drover up --detach")
        expect(page.get_by_text("Live", exact=True)).to_be_visible()

    def test_signing_in_takes_a_fresh_link(self):
        page, link = self.blank(), sh("drover web --print")
        page.goto(self.url)
        expect(page.get_by_text("drover web")).to_be_visible()
        page.goto(link)
        button(page, "Sign out").click()
        self.assertNotIn("code", page.url)
        page.goto(link)
        expect(page.get_by_role("alert")).to_have_text("This link has been used, or is too old.")
        page.goto(sh("drover web --print --valid-for 2s"))
        expect(page.get_by_role("alert")).to_have_text("The token has expired.")


def fetch(page, method, path):
    """The status and text of a call that the page's user makes by hand."""
    call = """async ([method, path]) => {
        const headers = { Authorization: `Bearer ${localStorage.getItem("drover.token")}` };
        const body = method === "POST" ? '{"reason": "mine"}' : undefined;
        const reply = await fetch(`dashboard/${path}`, { method, headers, body });
        return [reply.status, await reply.text()];
    }"""
    return page.evaluate(call, [method, path])


class Strangers(Browser):
    def test_a_user_neither_reads_nor_touches_what_is_anothers(self):
        job = submit("-w cpu-1 -o theirs.out", "echo top-secret; sleep 600", user="daemon")
        expect(self.open(f"jobs/{job}", user="daemon").get_by_role("log")).to_have_text("top-secret")
        page = self.open(f"jobs/{job}", user="bin")
        expect(page.get_by_text("Only daemon can read this job's output and script.")).to_be_visible()
        expect(button(page, "Cancel")).to_be_hidden()
        self.assertNotIn("top-secret", fetch(page, "GET", f"jobs/{job}")[1])
        for line in (
            f"GET jobs/{job}/output",
            f"GET jobs/{job}/script",
            f"POST jobs/{job}/cancel",
            "POST nodes/cpu-1/drain",
        ):
            self.assertEqual(fetch(page, *line.split())[0], 403, line)
        self.assertIn("only an administrator", fetch(page, "GET", "nodes/cpu-1/console")[1])
        self.assertEqual(sh(f"squeue -hj {job} -o %T; sinfo -hn cpu-1 -p main -o %E"), "RUNNING\nnone")
        page.goto(f"{self.url}/#/nodes/cpu-1")
        expect(page.get_by_text("Only an administrator can read a console")).to_be_visible()
        expect(button(page, "Drain")).to_be_hidden()

    def test_output_is_read_with_its_owners_rights_alone(self):
        sh("echo top-secret >roots; chmod 600 roots")
        page = self.open(user="bin")
        for script, why in (
            ("ln -sf roots linked", "Permission denied"),
            ("rm piped; mkfifo piped", "not a plain file"),
        ):
            job = submit(f"--wait -o {script.split()[-1]}", script, user="bin")
            page.goto(f"{self.url}/#/jobs/{job}")
            expect(page.get_by_role("region", name="Output")).to_contain_text(why)

    def test_private_jobs_are_not_listed(self):
        theirs, own = (submit("--hold -J secretive", user=user) for user in ("daemon", "bin"))
        sh("sed 's/kill_wait/private: [jobs], &/' cluster.yaml >private.yaml")
        sh("drover apply --yes private.yaml")
        self.addCleanup(sh, "drover apply --yes cluster.yaml")
        page = self.open("jobs?q=secretive", user="bin")
        expect(page.locator("td.id")).to_have_text([own])
        self.assertEqual(fetch(page, "GET", f"jobs/{theirs}")[0], 404)
        self.assertNotIn("daemon", fetch(page, "GET", "jobs?days=1")[1])

    def test_a_page_of_another_origin_changes_nothing(self):
        job = submit("--hold")
        target = f"{self.url}/dashboard/jobs/{job}/cancel"
        Path("other").mkdir()
        Path("other/index.html").write_text(f"<form method=post action={target}><button>Go</button></form>")

        def handler(*arguments):
            return http.server.SimpleHTTPRequestHandler(*arguments, directory="other")

        other = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=other.serve_forever, daemon=True).start()
        self.addCleanup(other.shutdown)
        page = self.open()
        token = page.evaluate("localStorage.getItem('drover.token')")
        self.assertEqual(page.context.cookies(), [])
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        attempts = """([url, token]) => Promise.allSettled([
            fetch(url, { method: "POST", mode: "no-cors", credentials: "include" }),
            fetch(url, { method: "POST", headers: { Authorization: `Bearer ${token}` } }),
        ]).then((all) => all.map((it) => it.status))"""
        self.assertEqual(page.evaluate(attempts, [target, token])[1], "rejected")
        # As a proxy that signs users in would.
        page.set_extra_http_headers({"Authorization": f"Bearer {token}"})
        with page.expect_response(target) as sent:
            button(page, "Go").click()
        self.assertEqual(sent.value.status, 403)
        self.assertEqual(sh(f"squeue -hj {job} -o %T"), "PENDING")


if __name__ == "__main__":
    unittest.main()
