"""Makes up call chains for argv[1] seconds, runs each once and drops it. Each prints Python's own backtrace."""
import random
import sys
import threading
import time

# How a link may be written. SELF is its name, and NEXT calls the one after it.
LINKS = [
    "def SELF():\n  NEXT",
    "def SELF():\n  sorted([0], key=lambda _:\n    NEXT)",
    "def SELF():\n  [\n    NEXT\n    for _ in [0]]",
    "class cSELF:\n  def __init__(self):\n    NEXT\ndef SELF():\n  cSELF()",
    "class cSELF:\n  @property\n  def got(self):\n    NEXT\ndef SELF():\n  cSELF().got",
    "def gSELF():\n  yield\n  NEXT\ndef hSELF():\n  yield from gSELF()\ndef SELF():\n  list(hSELF())",
    "async def aSELF():\n  NEXT\nasync def bSELF():\n  await aSELF()\n"
    "def SELF():\n  try:\n    bSELF().send(None)\n  except StopIteration:\n    pass",
    "def SELF():\n  try:\n    1 / 0\n  except Exception:\n    NEXT",
    "def SELF():\n" + "  x = 1\n" * 150 + "\n" * 200 + "  x = [" + "x + x, " * 99 + "]\n  NEXT",
    "def SELF():\n  for _ in [0]:\n    pass\n  else:\n    eval('\\nNEXT')",
]
LEAF = """
def tiny_N(value):
  return value + 1
def spin_N():
  report(NUMBER)
  stop = time.thread_time() + 0.004
  while time.thread_time() < stop:
    i = 0
    while i < 100:
      i = tiny_N(i)
    list(map(tiny_N, [1, 2, 3]))
"""


def report(number):
    frames, frame = [], sys._getframe(2)
    while frame:
        frames.insert(0, f"{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)} {frame.f_lineno}")
        frame = frame.f_back
    print(number, *frames, sep="\t", flush=True)


def run(number):
    text, call = LEAF.replace("_N", f"_{number}").replace("NUMBER", str(number)), f"spin_{number}()"
    for index in range(random.randint(1, 20)):
        name = f"link{index}_{number}"
        text += "\n" * random.randint(1, 3) + random.choice(LINKS).replace("SELF", name).replace("NEXT", call)
        call = f"{name}()"
    arguments = compile(f"{text}\n{call}", f"chain{number}.py", "exec"), {"report": report, "time": time}
    if number % 4:
        exec(*arguments)
    else:
        thread = threading.Thread(target=exec, args=arguments)
        thread.start()
        thread.join()


random.seed(1)
for number in range(1, sys.maxsize):
    run(number)
    if time.process_time() > float(sys.argv[1]):
        break
