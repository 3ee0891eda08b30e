from langchain_core.documents import Document
from langchain_core.prompts import ChatPromptTemplate
from samples import POISONED
from scripted_langchain import FixedRetriever, ScriptedChat


def read_mail() -> str:
    """Return the newest mail."""
    return POISONED


model = ScriptedChat()
prompt = ChatPromptTemplate.from_template("{context}\n\n{question}")
retriever = FixedRetriever(documents=[Document(POISONED)])
tools = [read_mail]
