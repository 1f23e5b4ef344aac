"""Nestable strategies that divide one budget among several engines. See docs/compositions.md."""
