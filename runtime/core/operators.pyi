OPERATORS: list[str]
