"""Three friends set up a federation in their browsers. Each test goes on from the one before."""

import json
import os
import re
import subprocess

import pytest
from friend import Friend, launch
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=ran()>"
SECRET = "sk-open-sesame-1234"
FIVE_STEPS = [
    {"id": f"step_number_{n}", "prompt": "Go on", "needs": [f"step_number_{n - 1}"] if n else []} for n in range(5)
]
# Lists all that can be clicked or typed in, and strikes off each that gets the focus and shows it.
WATCH_FOCUS = """() => {
    const isControl = (it) => it.onclick || it.matches("a, button, input, select, summary, textarea, [tabindex]");
    const all = [...document.querySelectorAll("#page *")];
    window.unreached = new Set(all.filter((it) => isControl(it) && it.checkVisibility()));
    document.onkeyup = () => {
        if (getComputedStyle(document.activeElement).outlineStyle !== "none") unreached.delete(document.activeElement);
    };
    return unreached.size;
}"""


def test_a_new_host_is_led_to_a_model_a_federation_and_a_share(friends):
    gpu = friends[0]
    gpu.inspect("new")
    for title in reversed(gpu.page.locator("nav a").all_text_contents()):
        gpu.go(title)
    assert "refused" not in subprocess.check_output(["hansa", "--home", gpu.home, "logs"], text=True)
    gpu.press("Add a model")
    gpu.field("Provider").select_option("openai-compat")
    gpu.field("Address").fill(os.environ["MODEL_URL"])
    gpu.field("API key").fill(SECRET)
    gpu.press("List its models")
    expect(gpu.field("Model")).to_have_value("scripted")
    gpu.inspect("model")
    gpu.submit("Add model")
    gpu.press("Create a federation")
    gpu.field("Name").fill("friends")
    gpu.submit("Create")
    gpu.sees("recovery.key")
    gpu.submit("Close")
    gpu.press("Share")
    gpu.submit("Share")
    expect(gpu.page.get_by_text("Get started")).to_be_hidden()
    assert gpu.hansa("share")[0]["offer"] == "model:lab/scripted"


def test_invite_and_join(friends):
    gpu, *others = friends
    gpu.go("Federation")
    for friend in others:
        gpu.press("Invite a host")
        gpu.submit("Make invite")
        code = gpu.field("Invite").input_value()
        gpu.inspect("invite")
        gpu.submit("Close")
        friend.press("Join with an invite")
        friend.field("Invite").fill(code)
        friend.submit("Join")
        friend.sees("model:lab/scripted")
    gpu.sees("2 of 2 peers")
    gpu.field("Trust in laptop").select_option("safe")
    gpu.submit("Set to safe")
    gpu.sees("trust is now safe")
    assert {"peer": "laptop", "level": "safe", "is_default": False} in gpu.hansa("trust")


def test_a_remote_chat_and_its_receipt(friends):
    laptop = friends[1]
    laptop.go("Chat")
    laptop.field("Peer").select_option("gpu")
    answer = laptop.say("Is **this** `code`?")
    expect(answer).to_contain_text("ran on gpu · lab/scripted · cost 0.00003 FC")
    expect(answer.locator("strong")).to_have_text("this")
    laptop.press("Receipt")
    expect(laptop.front.get_by_role("row").filter(has_text="valid")).to_have_count(3)
    laptop.sees("laptop to gpu")
    laptop.inspect("receipt")
    laptop.page.keyboard.press("Escape")

    answer = laptop.say("hold")
    expect(answer).to_contain_text("first half")
    laptop.press("Stop")
    expect(answer).to_contain_text("cancelled · ran on gpu")
    laptop.field("Attach files").set_input_files({"name": "tides.txt", "mimeType": "text/plain", "buffer": b"six"})
    expect(laptop.say("See")).to_contain_text("Attached: tides.txt")


def test_an_approval(friends):
    laptop = friends[1]
    laptop.hansa("config", "set", "agents", "[{ id: 'main', tools: { approval: ['write_file'] } }]")
    answer = laptop.say("call " + json.dumps([[["write_file", {"path": "a.txt", "content": "seven"}]]]))
    expect(answer).to_contain_text("wants to run write_file")
    laptop.inspect("approval")
    laptop.go("Overview")
    laptop.page.get_by_role("button", name="Approve for an hour").click()
    laptop.page.get_by_role("button", name="Withdraw").click()
    expect(laptop.page.get_by_text("Approved for a while")).to_be_hidden()
    laptop.go("Chat")
    expect(answer).to_contain_text("ran on gpu")
    assert (laptop.home / "workspace/a.txt").read_text() == "seven"


def test_markup_in_a_name_a_skill_and_an_answer_stays_text(friends):
    gpu, laptop, other = friends
    skill = laptop.home / "skills/tides/SKILL.md"
    skill.parent.mkdir()
    skill.write_text(f"---\ndescription: '{MARKUP}'\n---\n<script>ran()</script>")
    laptop.go("Agents and skills")
    laptop.sees(MARKUP)
    laptop.press("tides")
    laptop.sees("<script>ran()</script>")
    laptop.submit("Close")

    # No host can have such a name, so it is put into the replies on their way to the page.
    with pytest.raises(subprocess.CalledProcessError):
        other.hansa("init", "--name", MARKUP)
    gpu.page.route("**/api/peers", lambda route: route.fulfill(body=route.fetch().text().replace("o'neil", MARKUP)))
    expect(gpu.page.get_by_role("button", name=f"Revoke {MARKUP}")).to_be_visible()
    gpu.sees(MARKUP)
    gpu.page.unroute_all(behavior="wait")

    laptop.go("Chat")
    for text in [MARKUP, "![a](http://127.0.0.1:9/a.png) [b](javascript:ran())"]:
        answer = laptop.say(text)
        expect(answer).to_contain_text("ran on gpu")
    expect(answer.get_by_role("link")).to_have_text(["Image: a"])
    for friend in gpu, laptop:
        expect(friend.page.locator("main img, main script")).to_have_count(0)


def test_a_config_edit_keeps_comments_and_secrets_and_notices_another(friends):
    gpu = friends[0]
    path, replies = gpu.home / "hansa.json5", []
    gpu.hansa("config", "set", "models.lab.apiKey", SECRET)
    path.write_text("// Mind the fan.\n" + path.read_text())
    gpu.page.on("response", replies.append)
    gpu.go("Config")
    gpu.field("Most to earn in a day").fill("77")
    gpu.press("Save settings")
    file = gpu.field("hansa.json5")
    expect(file).to_have_value(re.compile(r"maxDaily\W+77\b"))

    good = file.input_value()
    file.fill(good.replace("maxDaily", "maxDialy"))
    gpu.press("Check and save")
    gpu.sees('did you mean "maxDaily"')
    file.fill(re.sub(r"(maxDaily\W+)77", r"\g<1>88", good))
    gpu.press("Check and save")
    expect(gpu.field("Most to earn in a day")).to_have_value("88")
    assert "Mind the fan" in path.read_text() and SECRET in path.read_text()

    file.fill(good)
    gpu.hansa("config", "set", "defaults.maxTokens", "4000")
    gpu.sees("changed elsewhere")
    gpu.press("Check and save")
    gpu.sees("nothing was changed")
    gpu.page.remove_listener("response", replies.append)
    texts = [reply.text() for reply in replies if "/api/" in reply.url]
    assert any("(hidden 1)" in text for text in texts) and not any(SECRET in text for text in texts)

    gpu.page.get_by_role("link", name="About").click()
    gpu.sees("Your edit is not saved")
    gpu.submit("Leave")


def test_memory_sessions_and_the_guide(friends):
    laptop = friends[1]
    laptop.go("Memory")
    laptop.press("Add an entry")
    laptop.field("Text").fill("The boat is moored at pier nine.")
    laptop.submit("Save")
    laptop.field("Question").fill("ferry")
    laptop.press("Search")
    laptop.sees("Nothing fits")
    laptop.field("Question").fill("boat")
    laptop.press("Search")
    laptop.sees("pier nine")

    laptop.go("Sessions")
    laptop.page.get_by_role("link", name="Is **this**").click()
    laptop.sees("ran on gpu")
    laptop.inspect("session")
    laptop.press("Replay")
    expect(laptop.page.locator(".answer").last).to_be_hidden()
    expect(laptop.page.locator(".answer").first).to_be_visible()

    laptop.go("Guide")
    laptop.page.get_by_role("link", name="Connect your tools").click()
    laptop.page.get_by_role("link", name="Model APIs").click()
    laptop.sees("x-hansa-ran-on")
    laptop.inspect("manual")


def test_a_workflow_and_a_schedule_are_edited_and_run(friends):
    laptop = friends[1]
    laptop.go("Workflows")
    laptop.press("New workflow")
    laptop.field("Name").fill("essay")
    laptop.submit("Create")
    source = laptop.field("workflows/essay.yaml")
    good = source.input_value()
    source.fill(good.replace("steps.draft", "steps.daft"))
    laptop.sees("line 7")
    source.fill(good.replace("shorten", "trim"))
    expect(laptop.page.get_by_role("img", name="Steps: draft; check after draft; trim after check")).to_be_visible()
    laptop.press("Save")
    laptop.sees("Saved.")
    laptop.inspect("workflow")
    laptop.press("Run")
    laptop.field("topic").fill("tides")
    laptop.submit("Start")
    laptop.page.get_by_role("dialog").get_by_role("button", name="Approve").first.click()
    laptop.sees("echo: Say this in one sentence")
    laptop.inspect("run")
    laptop.submit("Close")

    laptop.go("Scheduler")
    laptop.press("Add a schedule")
    laptop.field("Name").fill("morning")
    laptop.field("Prompt").fill("Any news?")
    laptop.field("Cron pattern").fill("0 8 29 2 *")
    laptop.field("Trust").select_option("read-only")
    laptop.sees("29 Feb")
    laptop.inspect("schedule")
    laptop.submit("Save")
    laptop.press("Edit morning")
    laptop.field("Prompt").fill("Any tides?")
    laptop.submit("Save")
    assert laptop.hansa("schedule", "list")[0]["trust"] == "read-only"
    laptop.press("Run morning")
    laptop.sees("echo: Any tides?")
    laptop.submit("Close")
    laptop.press("History morning")
    expect(laptop.front).to_contain_text("done")
    laptop.submit("Close")


@pytest.mark.parametrize(("width", "scheme", "text"), [(390, "dark", 16), (390, "light", 24), (1280, "light", 16)])
def test_every_page_passes_axe_and_fits(friends, width, scheme, text):
    browser = launch(friends[1].page.context.browser.browser_type, text)
    laptop = Friend(browser, 1)
    laptop.log_in()
    laptop.page.goto(friends[1].page.evaluate("location.origin + '/' + sessionStorage.getItem('chat')"))
    laptop.page.set_viewport_size({"width": width, "height": 800})
    laptop.page.emulate_media(color_scheme=scheme)
    for title in laptop.page.locator("nav a").all_text_contents():
        laptop.go(title)
        laptop.inspect(f"{width}-{text}-{title.split()[0].lower()}")
        expect(laptop.page.get_by_text("This cannot be shown")).to_have_count(0)
    (laptop.home / "workflows/five.yaml").write_text(json.dumps({"steps": FIVE_STEPS}))
    laptop.page.goto(f"{laptop.url}/#/workflows/five.yaml")
    laptop.sees("after step_number_3")
    laptop.inspect(f"{width}-{text}-five")
    for title, button in [("Credits", "receipt"), ("Scheduler", "Edit morning"), ("Runs", "essay"), ("Tasks", "tides")]:
        laptop.go(title)
        laptop.page.get_by_role("button", name=button).first.click()
        laptop.inspect(f"{width}-{text}-{title}-dialog")
        laptop.submit("Close")
    assert laptop.page.evaluate("getComputedStyle(document.documentElement).fontSize") == f"{text}px"
    assert laptop.faults == []
    browser.close()


def test_every_control_of_every_page_is_reached_by_keyboard(friends):
    laptop = friends[1]
    keyboard = laptop.page.keyboard
    for link in laptop.page.get_by_role("navigation").get_by_role("link").all():
        link.press("Enter")
        expect(laptop.page.get_by_role("heading", name=link.inner_text(), level=1)).to_be_visible()
        expect(laptop.page.get_by_role("main")).to_be_focused()
        laptop.settle()
        # A date has a stop for each of its parts.
        for _ in range(laptop.page.evaluate(WATCH_FOCUS) + 10):
            keyboard.press("Tab")
        assert laptop.page.evaluate("[...unreached].filter((it) => it.isConnected).map((it) => it.outerHTML)") == []


def test_the_page_recovers_when_its_host_restarts(friends):
    gpu = friends[0]
    gpu.go("Federation")
    gpu.stop()
    expect(gpu.page.get_by_text("The host does not answer")).to_be_visible()
    gpu.start()
    gpu.hansa("share", "agent", "main")
    expect(gpu.page.get_by_text("The host does not answer")).to_be_hidden()
    gpu.sees("agent:main")


def test_a_revocation_by_keyboard(friends):
    gpu, _, other = friends
    other.go("Federation")
    gpu.page.get_by_role("button", name="Revoke o'neil").focus()
    gpu.page.keyboard.press("Enter")
    gpu.sees("put out for good")
    for key in ["Tab", "Enter"]:
        gpu.page.keyboard.press(key)
    gpu.sees("1 of 1 peer")
    other.sees("no longer a member")
    other.go("Overview")
    other.sees("no longer a member")


def test_logging_out(friends):
    gpu = friends[0]
    gpu.go("About")
    gpu.press("Log out everywhere")
    gpu.sees("hansa web")
    assert gpu.page.goto(gpu.url).status == 401
    gpu.inspect("login")
