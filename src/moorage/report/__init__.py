"""Presents a plan for people and for programs: tables, JSON, Markdown and HTML."""
