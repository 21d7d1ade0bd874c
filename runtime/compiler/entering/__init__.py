"""Finding a trace that is still right for a call's arguments and for what it reads outside."""
