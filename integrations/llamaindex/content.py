"""The parts of a node or a tool's output that a model can read."""

from typing import Any

from llama_index.core.base.llms.types import (
    AudioBlock,
    BaseContentBlock,
    DocumentBlock,
    ImageBlock,
    VideoBlock,
)
from llama_index.core.schema import BaseNode, ImageNode, MetadataMode

from scout_guard.integrations.legacy import Visit, visit_file

_TEMPLATES = ("text_template", "metadata_template", "metadata_separator")
_MEDIA = ("image", "audio", "video")


def walk_node(node: BaseNode, visit: Visit, unread: list[str]) -> BaseNode:
    """Reads metadata that is hidden from the LLM too: a later step can move it into the text."""
    copy = node.model_copy()
    text = node.get_content(MetadataMode.NONE)
    if (visited := visit(text)) != text:
        copy.set_content(visited)
    if node.metadata and (metadata := visit(node.metadata)) is not node.metadata:
        copy.metadata = metadata
    for name in _TEMPLATES:
        if field := type(node).model_fields.get(name):
            template = getattr(node, name)
            if template != field.default and visit(template) != template:
                setattr(copy, name, field.default)  # A cut could have taken its placeholders.
    unread += [kind for kind in _MEDIA if vars(node).get(f"{kind}_resource")]
    if isinstance(node, ImageNode):
        unread.append("image")
    return copy


def walk_blocks(value: Any, visit: Visit, unread: list[str]) -> Any:
    if isinstance(value, list):
        return [walk_blocks(each, visit, unread) for each in value]
    if not isinstance(value, BaseContentBlock):
        return visit(value) if isinstance(value, str | dict) and value else value
    if isinstance(value, ImageBlock | AudioBlock | VideoBlock):
        unread.append(value.block_type)
        return value
    if isinstance(value, DocumentBlock):
        return _walk_document(value, visit, unread)
    fields = {name: each for name, each in value if name != "block_type"}
    return value.model_copy(
        update={name: walk_blocks(each, visit, unread) for name, each in fields.items()}
    )


def _walk_document(block: DocumentBlock, visit: Visit, unread: list[str]) -> DocumentBlock:
    fields = {"title": visit(block.title)}
    data = _local_bytes(block)
    if data is None or (encoded := visit_file(data, visit)) is None:
        unread.append(block.block_type)
    else:
        fields |= {"data": encoded, "path": None, "url": None}
    return block.model_copy(update=fields)


def _local_bytes(block: DocumentBlock) -> bytes | None:
    """The guard opens no connection, so a document behind a URL stays unread."""
    if not (block.data or block.path or (block.url or "").startswith("data:")):
        return None
    try:
        file = block.resolve_document()
    except (OSError, ValueError):  # Missing or empty.
        return None
    data: bytes = file.read()
    file.seek(0)
    return data
