-- The rules for contenders, their rankings, and the index of flows.
local binary, findings, store, tree = require('binary'), require('audit.findings'), require('store'), require('tree')
local contenders, groups, ranking = require('scheduler.contenders'), require('groups'), require('scheduler.ranking')
local expect, expect_count, score = findings.expect, findings.expect_count, findings.score

local scheduler = {}

local function listing_of(flow)
  return binary.pack('>I6c0', 2 ^ 40 - flow.listed, flow.key)
end

local function check_lane(flow, slot)
  local path, name = require('lanes').owner(slot.lane)
  expect(path == flow.node.path and name == flow.flow, 'has the lane of another flow')
  local in_line = findings.in_lane(slot.lane)
  expect_count(slot.count, math.min(math.max(slot.count, in_line), in_line + tree.follow_ups), 'items in a lane')
  local group = groups.first(flow.node, slot.lane)
  expect(slot.priority == (group and group.priority or false), 'is wrong about its best ready priority')
end

local function check_flow(flow)
  local waiting = 0
  for _, slot in pairs(flow.slots) do
    check_lane(flow, slot)
    waiting = waiting + slot.count
  end
  expect_count(flow.waiting, waiting, 'waiting items')
  expect_count(flow.listed, flow.waiting + flow.running, 'items for the index of flows')
  expect(flow.listed == 0 or findings.is_filed(store.catalog, 'b', flow.node, listing_of(flow)),
    'is missing from the index of flows')
  expect(flow.listed > 0 or flow.used.seats or score(store.chores, 'e' .. flow.key), 'would never be removed')
end

-- Only a limit of its own takes a contender out of the running, and a sweep brings it back when that is lifted.
local function may_be_set_aside(contender)
  return contender.max or contender.settings.rate or require('scheduler.limits').stop(contender)
    or score(store.timers, 'w' .. contender.key) or not require('scheduler.sweeps').are_done()
end

local function check_slot(contender, shape, slot)
  local parent = contender.parent
  if not expect(parent.slots[shape], 'has items that its parent does not know of') then return end
  local has_ready = slot.priority or not contender.flow and ranking.first(contender, shape)
  if slot.rank == '' then return expect(not has_ready or may_be_set_aside(contender), 'has ready items and no rank') end
  expect(has_ready, 'has a rank and no ready item')
  expect(score(store.awake, 'r' .. ranking.prefix_of(parent, shape) .. slot.rank .. contender.key),
    'is missing from its ranking')
  local by_priority = ranking.priority_entry(contender, shape, slot.rank)
  expect(not by_priority or score(store.awake, by_priority), 'is missing from its ranking by priority')
end

function scheduler.contender(key)
  local contender = contenders.get(key)
  findings.about(findings.name_contender(contender))
  expect(tree.scheduled, 'is in a tree that has no scheduler')
  expect(contender.id > 0 and contender.id <= tree.last_id, "has an id past the tree's last")
  if not expect(contender.node.id, 'belongs to a queue that has no record') then return end
  if contender.flow then check_flow(contender) end
  if not (contender.parent and expect(contender.parent.id > 0, 'has a parent with no record')) then return end
  for shape, slot in pairs(contender.slots) do check_slot(contender, shape, slot) end
end

function scheduler.rank(entry)
  local parent_id, shape, position = binary.unpack('>I6Bc0', entry)
  local contender = contenders.get(entry:sub(position + ranking.RANK_SIZE))
  local slot = contender.slots[shape]
  findings.about('rank of ' .. findings.name_contender(contender))
  expect(slot and slot.rank .. contender.key == entry:sub(position) and contender.parent.id == parent_id, 'is stale')
end

function scheduler.listing(entry)
  local top_id, listing = entry:match('^(%x*:)(.*)$')
  local flow = contenders.get(listing:sub(7))
  findings.about('listing of ' .. findings.name_contender(flow))
  expect(flow.listed > 0 and listing == listing_of(flow) and findings.is_within(flow.node, top_id), 'is stale')
end

return scheduler
