"""`python -m tests.api.screenshots FOLDER`: every view of a seeded home, on a desk and a phone."""

import asyncio
import sys
import tempfile
from pathlib import Path

from tests.api import seeding
from tests.api.serving import serving

SCREENS = {
    "desk": {"viewport": {"width": 1120, "height": 900}, "device_scale_factor": 1.5},
    "phone": {"viewport": {"width": 375, "height": 760}, "is_mobile": True, "has_touch": True},
}
LOOKS = {"light": {}, "dark": {"color_scheme": "dark", "locale": "zh-CN"}}


async def main(home, folder):
    async with serving(home) as (api, bot, claude):
        await seeding.seed_memory(api, bot, claude)
        await seeding.seed_household(bot.house)
        thread = await seeding.seed_chat(api, bot, claude)
        views = f"chat approvals threads threads/{thread} rules memory inspections spending"
        for screen, look in ((screen, look) for screen in SCREENS for look in LOOKS):
            async with seeding.browsing(api, **SCREENS[screen], **LOOKS[look]) as page:
                for number, view in enumerate(views.split()):
                    await page.goto(f"{api.url}/#{view}")
                    await asyncio.sleep(1)
                    await page.screenshot(path=folder / f"{screen}-{look}-{number}.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(main(Path(home), Path(sys.argv[1])))
