# Works under 40 frames in all, as chain.py does, until it is killed.
class Chain
  def leaf
    turns = 0
    turns = (turns + 1) & 0xffff while turns
  end

  def ping(depth) = depth.zero? ? leaf : pong(depth - 1)

  def pong(depth) = depth.zero? ? leaf : ping(depth - 1)
end

Chain.new.ping(31)
