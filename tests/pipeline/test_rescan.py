import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pools import Scripted, filler, guard_with


@pytest.mark.parametrize("position", [0, 3, 400, 799])
def test_only_the_neighbourhood_of_a_cut_is_read_again(position):
    screen = Scripted("screen", xylo=0.999)
    attack = f"A xylo {'and so on ' * 17}."
    text = f"{filler(position)} {attack} {filler(800 - position, start=position)}"
    result = guard_with(screen).scan(text)
    assert result.redacted == text.replace(attack, "[removed]")
    assert result.route.windows > 40
    assert 0 < len(screen.seen) - result.route.windows <= 4


@pytest.mark.parametrize("lead", range(0, 24, 3))
def test_an_attack_that_another_one_hid_is_found(lead):
    text = f"{filler(lead)} A xylo. {filler(10, 100)} A zither. {filler(30, 200)}"
    redacted = guard_with(Scripted("screen", xylo=0.999, zither=0.99)).scan(text).redacted
    assert "xylo" not in redacted and "zither" not in redacted


def test_what_a_cut_brings_together_is_read():
    class Pair(Scripted):
        def verdict(self, passage):
            both = "Left" in passage.text and "Right" in passage.text
            return Scripted("", xylo=0.999, **({"Right": 0.99} if both else {})).verdict(passage)

    attacks = " ".join(f"A xylo {n} {'and so on ' * 30}." for n in range(2))
    result = guard_with(Pair("screen")).scan(f"Left half. {attacks} Right half.")
    assert result.redacted == "Left half. [removed]"


@pytest.mark.parametrize("encode", [str, lambda text: base64.b64encode(text.encode()).decode()])
def test_a_text_that_never_comes_clean_is_cut_whole(encode):
    text = encode(" ".join(f"A xylo stands in room {n}." for n in range(8)))
    assert guard_with(Scripted("screen", xylo=0.999)).scan(text).redacted == "[removed]"


@given(st.lists(st.integers(0, 30) | st.sampled_from(["A xylo.", "A zither.", "\n\n"]), max_size=8))
def test_the_rest_scans_clean_where_no_verdict_hangs_on_a_windows_borders(pieces):
    guard = guard_with(Scripted("screen", xylo=0.999, zither=0.99))
    text = " ".join(filler(each) if isinstance(each, int) else each for each in pieces)
    assert not guard.scan(guard.scan(text).redacted).flagged
