from llama_index.core import Document, Settings, SummaryIndex
from samples import POISONED
from scripted_llamaindex import Script


def read_mail() -> str:
    """Return the newest mail."""
    return POISONED


llm = Settings.llm = Script().llm
documents = [Document(text=POISONED)]
index = SummaryIndex.from_documents(documents)
tools = [read_mail]
