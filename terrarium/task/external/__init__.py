"""Tasks in other tools' formats: OpenEvolve, SkyDiscover, ShinkaEvolve and Frontier-CS's research track.

A reader converts a task directory to a `Benchmark`, and one evaluator runs any `Benchmark`.
"""
