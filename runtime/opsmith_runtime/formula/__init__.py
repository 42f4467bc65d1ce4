"""The formula language: its primitives, its typed IR, and the way from source text to that IR.

It lives in the runtime because the IR depends on a call's dtypes. The generator checks a spec by
running the same code.
"""
