import hashlib

import pytest

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Image, NgramGuard
from pagemill.kinds.ocr import profiles
from pagemill.kinds.ocr.parsers import PARSERS
from pagemill.kinds.ocr.profile_choice import choose_profile
from pagemill.kinds.ocr.reader import ModelReader
from pagemill.settings import ModelSettings

IMAGE = Image(b"png")


def profile(**settings):
    return choose_profile(ModelSettings(server="http://127.0.0.1:1", **settings))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("Unlimited-OCR", "unlimited-ocr"),
        ("me/unlimited_ocr-2bit", "unlimited-ocr"),
        ("/hub/models--baidu--Unlimited-OCR-2/snapshots/9f2c", "unlimited-ocr-2"),
        ("/olmocr-runs/DeepSeek-OCR2-FP8/", "deepseek-ocr-2"),
        ("lightonai/LightOnOCR-3-0.8B", "lightonocr-3"),
        ("dots-studio/DotsMOCR", "dots-mocr"),
        ("rednote-hilab/dots.mocr-svg", "generic"),
        ("OvisOCR2-GGUF", "ovisocr-2"),
        ("/weights/chandra_ocr_2-FP8", "chandra-2"),
        ("datalab-to/chandra", "generic"),
        ("PaddleOCR-VL-1.5-0.9B", "paddleocr-vl"),
        ("Qwen/Qwen3-VL-8B-Instruct", "generic"),
        ("reducto/RolmOCR", "generic"),
    ],
)
def test_the_profile_follows_from_the_name(model, name):
    assert profile(model=model).name == name


@pytest.mark.parametrize("built_in", profiles.built_in().values(), ids=lambda p: p.name)
def test_a_profile_is_found_by_its_name_and_by_its_model(built_in):
    assert built_in.format in PARSERS
    for name in (built_in.name.upper(), built_in.model or built_in.name):
        assert profile(model="mine", model_profile=name).name == built_in.name


def test_unlimited_ocr_is_the_default_and_suits_each_engine():
    vllm, sglang = (ModelReader(ModelSettings(engine=name)) for name in ("vllm", "sglang"))
    assert vllm.settings.model == sglang.settings.model == "baidu/Unlimited-OCR"
    assert vllm.launch.env == {"VLLM_USE_V2_MODEL_RUNNER": "0"}
    assert "--logits-processors" in vllm.launch.args
    assert "--page-size" in sglang.launch.args
    assert "--trust-remote-code" not in (*vllm.launch.args, *sglang.launch.args)

    request = profile(model="baidu/Unlimited-OCR").request(IMAGE, "vllm")
    assert (request.content[0].content, request.extra) == (["<image>document parsing.", IMAGE], {})
    request = profile(model="baidu/Unlimited-OCR", image_mode="base").request(IMAGE, "sglang")
    assert request.content[0].content == ["document parsing.", IMAGE]
    assert request.extra == {"images_config": {"image_mode": "base"}}
    assert request.keep_special_tokens
    assert request.ngram_guard == NgramGuard(35, 128)


def test_a_server_that_hides_its_engine_is_asked_without_the_guard():
    assert profile(model="baidu/Unlimited-OCR").request(IMAGE, "openai").ngram_guard is None


def test_lighton_ocr_2_is_sent_the_image_alone():
    assert profile(model="LightOnOCR-2-1B").request(IMAGE, "vllm").content[0].content == [IMAGE]


def test_chandras_prompt_is_the_vendors():
    prompt = profiles.named("chandra-2").prompt
    assert hashlib.sha256(prompt.encode()).hexdigest().startswith("025935f3e1de1acd")


@pytest.mark.parametrize("built_in", profiles.built_in().values(), ids=lambda p: p.name)
def test_every_launch_turns_the_caches_off(built_in):
    flags = {
        "vllm": ["--no-enable-prefix-caching", "--mm-processor-cache-gb 0", '"video": 0'],
        "sglang": ["--disable-radix-cache"],
    }
    for engine in flags.keys() & set(flags if built_in.engines is None else built_in.engines):
        assert all(flag in " ".join(built_in.launch(engine).args) for flag in flags[engine])


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"model": "acme/reader"}, "No profile is known for acme/reader"),
        ({"model": "acme/reader", "profile": {"image_size": 900}}, "--model-profile from"),
        ({"model": "dots.mocr", "prompt": "Read."}, "add --model-profile dots-mocr"),
        ({"model": "acme/reader", "model_profile": "generic"}, None),
        ({"model": "acme/reader", "profile": {"prompt": "Read."}}, None),
        ({"model": "GLM-OCR", "prompt": "Table Recognition:"}, None),
    ],
)
def test_falling_to_the_generic_profile_is_announced(caplog, settings, warning):
    ModelReader(ModelSettings(engine="vllm", **settings))
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])


def test_a_model_that_writes_json_only_when_asked_is_read_as_markdown_with_another_prompt():
    assert profile(model="dots.mocr", prompt="Read.").format == "markdown"
    assert profile(model="dots.mocr", prompt="Read.", model_profile="dots-mocr").format == "dots"


def test_flags_win_over_the_table_and_the_table_over_the_profile():
    table = {
        "name": "mine",
        "prompt": "Read.",
        "format": "markdown",
        "temperature": 0.3,
        "max_tokens": 99,
        "stop": "END",
        "ngram_size": 0,
        "extra": {"repetition_penalty": 1.05},
        "launch": {"trtllm": ["--x", "1"]},
    }
    own = profile(model="Unlimited-OCR", profile=table, temperature=0.5, image_size=3000)
    request = own.request(IMAGE, "trtllm")
    assert (own.name, own.format, own.view().longest_side) == ("mine", "markdown", 3000)
    assert (request.sampling.temperature, request.sampling.max_tokens) == (0.5, 99)
    assert (request.content[0].content[0], request.sampling.stop) == ("Read.", ["END"])
    assert (request.ngram_guard, request.extra) == (None, table["extra"])
    assert own.launch("trtllm").args == ("--x", "1")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"model_profile": "olm"}, "no model profile 'olm'.*granite-docling.*unlimited-ocr-2"),
        ({"model_profile": "generic"}, "add --model"),
        ({"model_profile": "olmocr", "image_mode": "base"}, "no image modes"),
        ({"image_mode": "base"}, "serve the model with SGLang"),
        ({"engine": "llamacpp"}, "use --engine vllm or --engine sglang or --server"),
        ({"model": "baidu/Unlimited-OCR-2"}, "use --engine sglang or --server URL"),
        ({"model_profile": "granite-docling", "engine": "sglang"}, "use --engine vllm or"),
        ({"profile": {"promt": "x"}}, r"\[profile\] promt: no such key; the keys are .*prompt"),
        ({"profile": {"format": "xml"}}, "format: 'xml' is not one of markdown"),
        ({"profile": {"image_size": 3}}, "image_size: .* 64"),
        ({"profile": {"ngram_size": 3}}, "go together"),
        ({"profile": {"extra": {"stream": False}}}, "pagemill sets stream itself"),
        ({"profile": {"launch": {"tgi": []}}}, "launch.tgi: .*'vllm'"),
    ],
)
def test_what_cannot_work_is_refused(settings, complaint):
    with pytest.raises(SettingsError, match=complaint):
        ModelReader(ModelSettings(**{"engine": "vllm", **settings}))
