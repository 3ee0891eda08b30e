from agents import Agent
from scripted_agents import call, returning, scripted

notes = {2: "Crate 2 reached the market before noon."}
agent = Agent("Dispatcher", model=scripted(call("read"), answers=3), tools=[returning(notes[2])])
