"""LlamaIndex's nodes, blocks and messages, to and from the shared model."""

from collections.abc import Sequence
from typing import Any

from llama_index.core.base.llms.types import (
    AudioBlock,
    ChatMessage,
    CitableBlock,
    CitationBlock,
    DocumentBlock,
    ImageBlock,
    TextBlock,
    VideoBlock,
)
from llama_index.core.schema import BaseNode, ImageNode, MetadataMode

from scout_guard import Channel, Origin
from scout_guard.enforcement.conversation import Call, Message, Role
from scout_guard.enforcement.enforcer import Outcome
from scout_guard.enforcement.parts import Field, File, Item, Part, Text

_TEMPLATES = ("text_template", "metadata_template", "metadata_separator")
_MEDIA = ("image", "audio", "video")
_ROLES: dict[str, Role] = {
    "user": "user",
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "model", "chatbot"), "assistant"),
}


def node_item(node: BaseNode, channel: Channel, goal: str | None) -> Item:
    """Reads metadata that is hidden from the LLM too: a later step can move it into the text."""
    content: dict[str, Any] = {"metadata": node.metadata} if node.metadata else {}
    for name in _TEMPLATES:
        if (field := type(node).model_fields.get(name)) and getattr(node, name) != field.default:
            content[name] = getattr(node, name)
    text = node.get_content(MetadataMode.NONE)
    parts: list[Part] = [Text(("text",), text), *(Field((k,), v) for k, v in content.items())]
    media = [kind for kind in _MEDIA if vars(node).get(f"{kind}_resource")]
    media += ["image"] if isinstance(node, ImageNode) else []
    parts += [File(("media",), kind) for kind in media]
    names = (node.metadata.get(key) for key in ("file_path", "file_name", "source", "url"))
    origin = Origin(
        "node", document=str(next(filter(None, names), node.ref_doc_id or node.node_id))
    )
    return Item(content | {"text": text, "media": None}, parts, origin, channel, goal)


def write_node(node: BaseNode, outcome: Outcome) -> BaseNode | None:
    """What may go on in the node's place. None if it is withheld, or its picture or sound is."""
    if outcome.status == "withheld" or ("media",) in outcome.replacements:
        return None
    copy = node.model_copy() if outcome.replacements else node
    for (name,), value in outcome.replacements.items():
        if name == "text":
            copy.set_content(value)
        elif name in _TEMPLATES:  # A cut could have taken its placeholders.
            setattr(copy, name, type(node).model_fields[name].default)
        else:
            setattr(copy, name, value)
    return copy


def read_message(message: ChatMessage) -> Message:
    role, blocks = _ROLES.get(message.role, "tool"), message.blocks
    if role != "assistant":
        return Message(role, read_content(blocks), message.additional_kwargs.get("tool_call_id"))
    made = (each for each in blocks if each.block_type == "tool_call")
    calls = [Call(each.tool_call_id, each.tool_name, each.tool_kwargs) for each in made]
    text = "\n".join(each.text for each in blocks if each.block_type == "text")
    return Message(role, text, calls=calls)


def read_content(blocks: Sequence[Any]) -> Any:
    if len(blocks) == 1 and blocks[0].block_type == "text":
        return blocks[0].text
    return [_read_block(block) for block in blocks]


def write_content(blocks: Sequence[Any], content: Any) -> list[Any]:
    """The blocks with the cleaned content. Those that did not change are the same objects."""
    if isinstance(content, str):
        return [TextBlock(text=content)]
    return [_write_block(*pair) for pair in zip(blocks, content, strict=True)]


def _read_block(block: Any) -> dict[str, Any]:
    if isinstance(block, TextBlock):
        return {"type": "text", "text": block.text}
    if isinstance(block, ImageBlock | AudioBlock | VideoBlock):
        return {"type": block.block_type, "data": b""}
    if isinstance(block, DocumentBlock):
        return {"type": "file", "title": block.title} | _payload(block)
    if isinstance(block, CitableBlock):
        content = [_read_block(each) for each in block.content]
        return {"title": block.title, "source": block.source, "content": content}
    if isinstance(block, CitationBlock):
        content = [_read_block(block.cited_content)]
        return {"title": block.title, "source": block.source, "content": content}
    return {name: value for name, value in block if name != "block_type"}


def _write_block(block: Any, cleaned: dict[str, Any]) -> Any:
    if cleaned.get("type") == "text":
        is_same = isinstance(block, TextBlock) and block.text == cleaned["text"]
        return block if is_same else TextBlock(text=cleaned["text"])
    if isinstance(block, ImageBlock | AudioBlock | VideoBlock):
        return block
    if isinstance(block, DocumentBlock):
        return block.model_copy(update={"title": cleaned["title"]})
    fields = dict(cleaned)
    if isinstance(block, CitableBlock):
        fields["content"] = write_content(block.content, cleaned["content"])
    elif isinstance(block, CitationBlock):
        [fields["cited_content"]] = write_content([block.cited_content], fields.pop("content"))
    return block.model_copy(update=fields)


def _payload(block: DocumentBlock) -> dict[str, Any]:
    """The guard opens no connection, so a document behind a URL stays unread."""
    if not (block.data or block.path or (block.url or "").startswith("data:")):
        return {"file_id": ""}
    try:
        file = block.resolve_document()
    except (OSError, ValueError):  # Missing or empty, so the model cannot read it either.
        return {}
    data = file.read()
    file.seek(0)
    return {"data": data}
