"""Train many small networks as one model, since one at a time is mostly Python's overhead.

A stack is laid out (members, rows, features), and a single fit is a stack of one. `loop.train`
takes a network whose `forward` returns a (members,) loss, each member's arrays and a batch plan.

- Members may differ in seed, data, loss weights and learning rate. Rows and features are padded.
  Any other difference splits the stack; `_member_settings` lists a method's free settings.
- Data goes to the device once, and a batch is an index tensor. A subset is a weight, so shapes are
  fixed and a step can be captured as a CUDA graph.
- A trained member is frozen to NumPy arrays, and then decides on any machine.
"""
