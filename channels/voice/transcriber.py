"""Speech to text, at an OpenAI-compatible address or with a local Whisper model."""

import asyncio
from importlib.util import find_spec
from pathlib import Path

from brain.words import Problem, Words
from channels.voice.settings import VoiceSettings

MAX_BYTES = 25 << 20
TIMEOUT_SECONDS = 120

NOT_SET_UP = Words(
    "No transcriber is set up. The owner can set voice.base_url or voice.model.",
    "还没有配置语音转写。主人可以设置 voice.base_url 或 voice.model。",
)
NO_EXTRA = Words(
    "A local speech model needs guanjia's voice extra. See docs/setup.md.",
    "本地语音模型需要 guanjia 的 voice 扩展，安装方法见 docs/setup.md。",
)
TOO_LONG = Words("A voice message may be up to 25 MB.", "语音消息最大 25 MB。")
FAILED = Words("The transcriber failed ({why}).", "语音转写失败（{why}）。")
SILENCE = Words("No speech was heard in it.", "没有听到说话声。")


class Transcriber:
    def __init__(self, settings: VoiceSettings) -> None:
        self._settings = settings
        self._one_at_a_time = asyncio.Lock()  # a local model takes every core

    async def transcribe(self, path: Path) -> str:
        if path.stat().st_size > MAX_BYTES:
            raise Problem(TOO_LONG)
        if self._settings.base_url:
            text = await self._remote(path)
        elif not self._settings.model:
            raise Problem(NOT_SET_UP)
        elif not find_spec("faster_whisper"):
            raise Problem(NO_EXTRA)
        else:
            async with self._one_at_a_time:
                text = await asyncio.to_thread(self._local, path)
        if not text.strip():
            raise Problem(SILENCE)
        return text.strip()

    async def _remote(self, path: Path) -> str:
        import httpx

        settings = self._settings
        key = settings.api_key.get_secret_value()
        try:
            async with httpx.AsyncClient(
                proxy=settings.proxy or None, timeout=TIMEOUT_SECONDS
            ) as web:
                response = await web.post(
                    f"{settings.base_url.rstrip('/')}/audio/transcriptions",
                    headers={"Authorization": f"Bearer {key}"} if key else {},
                    data={"model": settings.model or "whisper-1"},
                    # Both platforms record Opus in Ogg, and services go by the file's name.
                    files={"file": ("voice.ogg", path.read_bytes(), "audio/ogg")},
                )
            if response.is_error:
                raise Problem(FAILED.format(why=f"HTTP {response.status_code}"))
            return str(response.json()["text"])
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            raise Problem(FAILED.format(why=type(error).__name__)) from None

    def _local(self, path: Path) -> str:
        """The model is loaded for each message: that takes a second, and saves idle memory."""
        from faster_whisper import WhisperModel

        try:
            model = WhisperModel(self._settings.model, compute_type="int8")
            segments, _ = model.transcribe(str(path), vad_filter=True)
            return "".join(segment.text for segment in segments)
        except Exception as error:  # the hub, the decoder and the runtime each have their own
            raise Problem(FAILED.format(why=str(error)[:200])) from error
