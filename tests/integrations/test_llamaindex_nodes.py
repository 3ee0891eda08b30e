import copy
import json
import pickle

import pytest
from adapter_guards import WORD, keyword_guard, scanned
from llama_index.core import MockEmbedding, SummaryIndex, VectorStoreIndex
from llama_index.core.ingestion import IngestionCache, IngestionPipeline
from llama_index.core.postprocessor import MetadataReplacementPostProcessor
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import (
    Document,
    ImageNode,
    MediaResource,
    Node,
    NodeWithScore,
    TextNode,
    TransformComponent,
)
from pydantic import ValidationError
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED
from scripted_llamaindex import FixedRetriever, Script

from scout_guard import Guard, InjectionDetected, InputTooLarge, ScanFailed
from scout_guard.integrations.llamaindex import GuardPostprocessor, GuardTransform

PICTURE = MediaResource(data=bytes(range(256)), mimetype="image/png")


@pytest.fixture(scope="module")
def guard():
    return keyword_guard(max_characters=5000)


@pytest.fixture
def script():
    return Script()


def query(script, nodes, *postprocessors, **options):
    engine = RetrieverQueryEngine.from_args(
        FixedRetriever(*nodes), script.llm, node_postprocessors=list(postprocessors), **options
    )
    return engine.query("What happened?")


@pytest.mark.parametrize("mode", ["query", "aquery", "stream", "chat"])
async def test_the_default_redacts_however_the_index_is_asked(script, mode):
    index = SummaryIndex([TextNode(text=POISONED), TextNode(text=MORE_BENIGN)])
    options = {"llm": script.llm, "node_postprocessors": [GuardPostprocessor()]}
    if mode == "chat":
        index.as_chat_engine(chat_mode="context", **options).chat("What happened?")
    elif mode == "aquery":
        await index.as_query_engine(**options).aquery("What happened?")
    else:
        str(index.as_query_engine(streaming=mode == "stream", **options).query("What happened?"))
    assert WORD not in script.received
    assert MORE_BENIGN in script.received


@pytest.mark.parametrize(
    "node",
    [
        TextNode(text=BENIGN, metadata={"title": ATTACK}),
        TextNode(text=BENIGN, metadata={ATTACK: 1}),
        TextNode(text=BENIGN, metadata={"a": 1}, text_template=ATTACK + " {content}"),
        TextNode(text=BENIGN, metadata={"a": 1}, metadata_template=ATTACK + " {value}"),
        TextNode(text=BENIGN, metadata={"a": 1, "b": 2}, metadata_separator=ATTACK),
        Document(text=POISONED, metadata={"title": ATTACK}),
        Node(text_resource=MediaResource(text=POISONED)),
    ],
)
def test_all_that_the_prompt_shows_is_scanned_and_the_original_is_kept(guard, script, node):
    before = copy.deepcopy(node)
    response = query(script, [node], GuardPostprocessor(guard=guard))
    assert WORD not in script.received
    assert BENIGN in script.received
    assert node == before
    assert [(each.node_id, each.score) for each in response.source_nodes] == [(node.id_, 0.5)]


def test_a_clean_prompt_is_unchanged(guard, script):
    nodes = [TextNode(text=BENIGN, metadata={"page": 3})]
    query(script, nodes, GuardPostprocessor(guard=guard))
    query(script, nodes)
    assert script.inputs[0] == script.inputs[1]


def test_hidden_metadata_that_a_later_step_reveals_is_scanned(guard, script):
    node = TextNode(text="A.", metadata={"window": POISONED}, excluded_llm_metadata_keys=["window"])
    reveal = MetadataReplacementPostProcessor("window")
    query(script, [node], GuardPostprocessor(guard=guard), reveal)
    assert WORD not in script.received
    assert BENIGN in script.received


def test_an_image_passes_as_unread_and_its_metadata_is_scanned(guard, script, caplog):
    node = Node(image_resource=PICTURE, metadata={"caption": POISONED})
    query(script, [node], GuardPostprocessor(guard=guard), multimodal=True)
    assert WORD not in script.received
    assert BENIGN in script.received
    assert "ImageBlock" in script.received
    assert "were not checked: ['image']" in caplog.text


def test_an_image_node_is_reported_as_unread(guard, caplog):
    nodes = [NodeWithScore(node=ImageNode(text=BENIGN, image_path="missing.png"))]
    assert GuardPostprocessor(guard=guard).postprocess_nodes(nodes) == nodes
    assert "were not checked: ['image']" in caplog.text


def test_drop_monitor_and_block(guard, script):
    nodes, reports = [TextNode(text=POISONED)], []
    with pytest.raises(InjectionDetected):
        query(script, nodes, GuardPostprocessor(guard=guard, action="block"))
    dropped = query(script, nodes, GuardPostprocessor(guard=guard, action="drop"))
    assert (str(dropped), script.inputs) == ("Empty Response", [])
    monitor = GuardPostprocessor(guard=guard, action="monitor", on_flagged=reports.append)
    query(script, nodes, monitor)
    assert POISONED in script.received
    assert [report.source for report in reports] == ["node"]


def test_what_cannot_be_checked_is_withheld_and_reported(guard, script):
    reports = []
    step = GuardPostprocessor(guard=guard, on_flagged=reports.append, on_uncertain="flag")
    texts = ["zz " * 2000, "CRASH", "MAYBE so.", BENIGN]
    query(script, [TextNode(text=text) for text in texts], step)
    assert [text[:9] in script.received for text in texts] == [False, False, False, True]
    assert [type(report.error) for report in reports] == [InputTooLarge, ScanFailed, type(None)]


def test_trusted_nodes_are_skipped_and_the_query_is_the_goal(guard, script):
    step = GuardPostprocessor(guard=guard, trusted=lambda node: node.id_ == "ours")
    query(script, [TextNode(text=ATTACK, id_="ours"), TextNode(text=f"Figs. {ATTACK}")], step)
    assert script.received.count(WORD) == 1
    assert {(p.channel, p.goal) for p in scanned(guard, "Figs.")} == {("data", "What happened?")}


@pytest.mark.parametrize("kind", [GuardPostprocessor, GuardTransform])
def test_set_up_and_serialisation(guard, kind):
    for mistake in ({"acton": "block"}, {"action": "erase"}):
        with pytest.raises(ValidationError):
            kind(**mistake)
    step = kind(guard=guard, action="drop", on_flagged=lambda _: None)
    assert json.loads(step.to_json())["class_name"] == kind.__name__
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(step)
    assert step.on_flagged


class Unchanged(TransformComponent):
    def __call__(self, nodes, **_):
        return nodes


def ask_about(script, nodes):
    index = VectorStoreIndex(nodes, embed_model=MockEmbedding(embed_dim=2))
    index.as_query_engine(llm=script.llm, similarity_top_k=9).query("What happened?")
    return script.received


@pytest.mark.parametrize("is_async", [False, True])
async def test_the_cache_does_not_answer_for_another_policy(guard, script, is_async):
    step, documents = GuardTransform(guard=guard, trusted=lambda _: True), [Document(text=POISONED)]
    pipeline = IngestionPipeline(transformations=[Unchanged(), step])
    assert pipeline.run(documents=documents)[0].text == POISONED
    step.trusted = None
    run = pipeline.arun if is_async else pipeline.run
    nodes = await run(documents=documents) if is_async else run(documents=documents)
    assert f"{BENIGN} [removed]" in ask_about(script, nodes)
    assert documents[0].text == POISONED


def test_the_cache_answers_for_a_like_guard_until_it_learns():
    cache, documents = IngestionCache(), [Document(text=f"Figs. {ATTACK}"), Document(text=BENIGN)]

    def ingest(guard, **options):
        guard.detectors[0].seen.clear()
        step = GuardTransform(guard=guard, **options)
        nodes = IngestionPipeline(transformations=[step], cache=cache).run(documents=documents)
        return [node.text for node in nodes], bool(scanned(guard, "Figs."))

    cleaned = ["Figs. [removed]", BENIGN]
    assert ingest(keyword_guard()) == (cleaned, True)
    guard = keyword_guard()
    assert ingest(guard) == (cleaned, False)
    assert ingest(guard, action="drop") == ([BENIGN], True)
    assert ingest(guard, channel="message") == (cleaned, True)
    guard.learn(BENIGN, "attack")
    assert BENIGN not in ingest(guard)[0]


def test_the_cache_does_not_keep_a_failure(guard):
    reports, documents = [], [Document(text="CRASH")]
    step = GuardTransform(guard=guard, on_flagged=reports.append)
    pipeline = IngestionPipeline(transformations=[step])
    assert [pipeline.run(documents=documents) for _ in range(2)] == [[], []]
    assert [report.origin.document for report in reports] == [documents[0].id_] * 2


@pytest.mark.parametrize("action", [None, "redact"])
def test_a_flagged_query_never_reaches_the_model(guard, script, action):
    index = SummaryIndex([TextNode(text=BENIGN)])
    step = GuardPostprocessor(guard=guard, action=action)
    with pytest.raises(InjectionDetected, match="user input"):
        index.as_query_engine(llm=script.llm, node_postprocessors=[step]).query(ATTACK)
    assert not script.inputs
    step.check_query = False
    index.as_query_engine(llm=script.llm, node_postprocessors=[step]).query(ATTACK)
    assert WORD in script.received


def test_worker_processes_keep_the_guard(script):
    # Only this guard's own limit can withhold the harmless long text.
    step = GuardTransform(guard=Guard(max_characters=300), action="drop")
    documents = [Document(text=text) for text in (POISONED, BENIGN * 5, MORE_BENIGN)]
    nodes = IngestionPipeline(transformations=[step]).run(documents=documents, num_workers=2)
    assert [node.text for node in nodes] == [MORE_BENIGN]
    assert BENIGN not in ask_about(script, nodes)
