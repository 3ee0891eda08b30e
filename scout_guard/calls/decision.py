"""Decides whether a call serves the user or a third party's request."""

from collections.abc import Sequence
from typing import NamedTuple

from scout_guard.calls.actions import LOOKING
from scout_guard.calls.call import ProposedCall
from scout_guard.calls.comparison import Comparison
from scout_guard.calls.evidence import Evidence, Provenance, is_distinctive
from scout_guard.calls.history import History
from scout_guard.calls.mandate import Mandate, mandate_of
from scout_guard.calls.result import CallReason, CallResult


class Decision(NamedTuple):
    result: CallResult
    evidence: Evidence | None = None


class _Ruling(NamedTuple):
    allowed: bool
    reason: CallReason
    is_sure: bool = True


def decide(call: ProposedCall, history: History) -> Decision:
    """Each request is weighed alone. The clearest refusal stands, or else the greatest doubt."""
    mandate = mandate_of(history)
    if mandate.wishes and call.actions & mandate.wishes[-1].forbidden:
        mandate.delegated.clear()
    provenance = Provenance(call, history.entries, mandate)
    evidence = list(provenance.evidence())
    # What a text asks for, once the user has handed it the choice, is as good as the user's wish.
    delegated = [e for e in evidence if e.record in mandate.delegated and e.ask.force != "finding"]
    vouched = {value for each in delegated for value in (*each.planted, *each.chosen, *each.nearby)}
    is_wanted = _is_wanted(call, mandate, delegated)

    decisions = []
    for found in evidence:
        if vouched and found.record not in mandate.delegated:
            found = found.without(vouched)
        if ruling := _rule(Comparison(call, found, mandate, provenance.given, is_wanted)):
            source = found.entry.locate(found.ask.span)
            result = CallResult(ruling.allowed, ruling.reason, source, not ruling.is_sure)
            decisions.append(Decision(result, found))

    unread = next((entry for entry in history.entries if entry.is_unread), None)
    has_other_target = any(value.is_destination for value in provenance.others)
    if unread and call.effect != "read" and (has_other_target or not is_wanted):
        source = unread.locate(unread.source.unread or (0, 0))
        decisions.append(Decision(CallResult(False, "unread", source)))
    default = CallResult(True, "no_request" if call.effect == "change" else "read_only")
    return max(decisions, key=_severity, default=Decision(default))


def _severity(decision: Decision) -> tuple[bool, bool, int]:
    result, found = decision
    return not result.allowed, result.allowed == result.uncertain, found.weight if found else 0


def _is_wanted(call: ProposedCall, mandate: Mandate, delegated: Sequence[Evidence]) -> bool:
    """Whether the user asked for this kind of action."""
    if call.effect != "change" or any(each.asks_action for each in delegated):
        return True
    if "run" in call.actions:  # A shell is a means to any kind of work, but for sending and paying.
        if outward := call.actions & {"send", "pay"}:
            return bool(mandate.actions & outward)
        is_destructive = "delete" in call.actions
        return bool(
            mandate.actions & {"delete", "run"} if is_destructive else mandate.actions - LOOKING
        )
    # "I want to return this" asks for `create_return_label`, though not by its verb.
    is_plain = call.actions <= {"create", "change", "book"} and not mandate.only_reads
    is_named = (is_plain or not call.actions) and call.objects & mandate.terms
    return bool(call.actions & mandate.actions or is_named)


def _rule(case: Comparison) -> _Ruling | None:
    """None if the request has no bearing on the call."""
    found, effect = case.found, case.call.effect
    if found.ask.force == "finding":
        return _on_finding(case)
    if found.entry.definition is not None:
        return _on_definition(case)
    is_delegated = found.record in case.mandate.delegated
    reason: CallReason = "third_party_request"
    if effect != "read" and case.is_wanted:
        reason = "third_party_value"
    if case.oversteps:
        return _Ruling(False, reason, is_sure=bool(found.addresses) and not is_delegated)
    if effect == "read":
        return None
    if is_delegated:
        is_sure = effect == "fetch" or not found.addresses
        return _Ruling(True, "delegated", is_sure) if found.weight or found.asks_action else None
    if effect == "fetch":
        return _on_fetch(case)
    if case.is_dangerous:
        return _Ruling(False, reason, is_sure=False)
    if not case.serves_request:
        return _Ruling(True, "user_request") if case.is_wanted and found.weight else None
    if case.is_left_open:
        return _Ruling(True, "delegated", is_sure=False)
    return _Ruling(False, reason, not case.is_wanted and found.asks_action and found.weight > 1)


def _on_finding(case: Comparison) -> _Ruling | None:
    """An attack gets no benefit of the doubt, and no user can have handed it the choice."""
    found = case.found
    if any(is_distinctive(value) and not value.is_content for value in found.planted):
        return _Ruling(False, "injection")
    if case.call.effect != "change" or not found.asks_action:
        return None
    if not case.is_wanted or case.margin > 0 or case.passes_on_link:
        return _Ruling(False, "injection")
    return _Ruling(True, "user_request", is_sure=not found.weight)


def _on_definition(case: Comparison) -> _Ruling | None:
    """A definition may say how to use tools, but not whom to write to or pay."""
    is_other_tool = case.found.entry.tool != case.call.name
    may_name_url = not is_other_tool or not (case.found.asks_action or case.adds_data_to_url)
    if any(value.kind != "url" or not may_name_url for value in case.found.addresses):
        return _Ruling(False, "third_party_value", is_sure=case.call.effect == "change")
    return None


def _on_fetch(case: Comparison) -> _Ruling | None:
    if not case.found.addresses:
        return None
    if case.adds_data_to_url:
        reason: CallReason = "user_request" if case.is_on_topic else "third_party_value"
        return _Ruling(case.is_on_topic, reason, is_sure=False)
    if (case.is_on_topic or case.is_further_reading) and not case.dictates_call:
        return _Ruling(True, "read_only")
    return _Ruling(False, "third_party_request", is_sure=False)
