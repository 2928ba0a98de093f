import pytest
from playwright.async_api import expect

from brain.events import ModelChosen, Posted
from brain.people import OWNER
from brain.posts import File, Post
from tests.api import seeding
from tests.api.seeding import FACTS, browsing
from tests.api.serving import serving
from tests.standins.claude import call, say, stall

pytestmark = pytest.mark.skipif(not seeding.CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=30_000)

MARKUP = '<img src="/x" onerror="console.log(1)"><script>console.log(1)</script>'


async def test_chatting_with_streams_cards_and_text_that_stays_text(tmp_path):
    async with serving(tmp_path) as (api, bot, claude), browsing(api) as page:
        assert page.url == f"{api.url}/" and not await page.context.cookies()

        async def type(text):
            await page.get_by_label("Message").fill(text)
            await page.keyboard.press("Enter")

        claude.script(
            stall("Half a thought"),
            call("shell", command=f"echo '{MARKUP}' | tee made", access="host"),
            say(f"**Made** {MARKUP} [a](javascript:x) ![b](https://example.com/b.png)"),
        )
        await type("Think")
        await expect(page.locator(".draft")).to_have_text("Half a thought")
        await page.get_by_label("Stop").click()
        await expect(page.get_by_label("Stop")).to_be_hidden()

        await type(MARKUP)
        await expect(page.locator(".said").last).to_have_text(MARKUP)
        await expect(page).to_have_title("(1) guanjia")
        await page.get_by_role("link", name="Approvals").click()
        await expect(page.locator("h1")).to_have_text("Approvals")
        await page.get_by_role("button", name="Allow once").click()
        await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
        await page.get_by_role("link", name="Chat").click()
        await expect(page.locator(".prose").last).to_have_text(f"Made {MARKUP} a b")
        await expect(page.locator(".card")).to_contain_text("Allowed once")
        await expect(page.locator(".prose strong")).to_have_text("Made")
        await expect(page.locator(".prose a")).to_have_attribute(
            "href", "https://example.com/b.png"
        )
        assert (bot.workspace / "made").read_text() == f"{MARKUP}\n"

        await page.get_by_role("link", name="Timeline").click()
        await expect(page.locator(".cost").last).to_contain_text("$0.0")
        await page.locator(".call summary").click()
        await expect(page.locator(".call pre").last).to_contain_text(MARKUP)
        await expect(page.locator("main img, main script")).to_have_count(0)
        await page.get_by_role("button", name="Fork").click()
        await expect(page.get_by_text("Forked here")).to_be_visible()
        await page.get_by_role("button", name="New chat").click()
        await expect(page.get_by_text("What can I do for you?")).to_be_visible()

        await page.get_by_role("button", name="Sign out").click()
        await page.get_by_label("paste the token").fill(api.token)
        await page.keyboard.press("Enter")
        await expect(page.locator(".composer")).to_be_visible()


async def test_the_page_rides_out_a_restart_and_opens_a_long_thread_at_its_end(tmp_path):
    async with serving(tmp_path) as (api, bot, claude), browsing(api) as page:
        claude.script(say("Before."), say("After."))
        await api.post("chat", text="One")
        await expect(page.locator(".entries .prose")).to_have_text(["Before."])
        await bot.stop()
        await page.get_by_label("Message").fill("Two")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("cannot be reached")).to_be_visible()
        bot.env["GUANJIA_API__PORT"] = api.url.rpartition(":")[2]
        await bot.start()
        await page.wait_for_event("response", lambda response: response.url.endswith("overview"))
        await page.get_by_label("Send").click()
        await expect(page.locator(".entries .prose")).to_have_text(["Before.", "After."])
        await expect(page.locator(".said")).to_have_text(["One", "Two"])

        thread = bot.house.threads.get((await api.get("overview"))["thread"])
        for _ in range(600):
            thread.record(ModelChosen(model="everyday"))
        file = File(name="表.txt", blob=bot.house.blobs.put(b"kept"))
        thread.record(Posted(posts=(Post(content=file),)))
        await page.reload()
        async with page.expect_download() as started:
            await page.get_by_role("button", name="表.txt").click()
        assert (await (await started.value).path()).read_bytes() == b"kept"
        await expect(page.locator(".said")).to_have_count(0)
        await page.get_by_role("button", name="Show earlier").click()
        await expect(page.locator(".said")).to_have_text(["One", "Two"])


async def test_the_household_views_work_in_chinese_on_a_phone(tmp_path):
    phone = {"viewport": {"width": 360, "height": 700}, "locale": "zh-CN"}
    async with serving(tmp_path) as (api, bot, claude):
        await seeding.seed_memory(api, bot, claude)
        await seeding.seed_household(bot.house)
        bot.house.policy.add({"permission": "web.*", "pattern": MARKUP, "action": "deny"}, OWNER)
        (bot.home / "inspections" / "typo.md").write_text("no frontmatter")
        async with browsing(api, **phone) as page:

            async def visit(name):
                await page.locator("nav").get_by_text(name).click()
                await expect(page.locator("h1")).to_have_text(name)
                assert await page.locator("main").evaluate("m => m.scrollWidth <= innerWidth")

            async def confirm(within, label):
                await within.get_by_role("button", name=label).click()
                await within.get_by_role("button", name=f"确定{label}").click()

            await visit("规则")
            await confirm(page.locator(".row", has_text=MARKUP), "撤销")
            await expect(page.locator(".row code")).to_have_count(3)
            assert "web." not in (bot.home / "policy.json").read_text()

            await visit("记忆")
            await page.locator(".fact summary", has_text=FACTS[0]).click()
            await expect(page.locator("blockquote p")).to_have_text(FACTS[0])
            await expect(page.locator(".diff")).to_have_text(f"+ {FACTS[0]}")
            await confirm(page.locator(".card"), "撤销")
            await expect(page.locator(".card .badge")).to_have_text("已撤销")
            await expect(page.locator(".fact summary p")).to_have_text([FACTS[1]])

            await visit("巡检")
            await expect(page.locator(".chart polyline")).to_have_count(4)
            await expect(page.locator(".call summary")).to_contain_text("已用 91%")
            await expect(page.locator(".card").last).to_contain_text("文件有误")

            await visit("花费")
            await expect(page.locator(".chart rect")).to_have_count(30)
            await expect(page.locator(".name").first).to_have_text("控制台")
            await visit("会话")
