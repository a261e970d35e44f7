"""The lexical judge's rules, which need no model.

Users' baselines hold ``VERSION``. Only a plainly wrong verdict may be corrected without raising it.
"""

VERSION = 1
