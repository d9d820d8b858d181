-- Runs before the site's script, which may have been written for Lua 5.1.
local folder, say, log = ...

package.path = folder .. "/?.lua;" .. package.path .. ";/usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua"
package.cpath = ""

unpack, loadstring = table.unpack, load
function table.getn(list) return #list end
function math.pow(base, power) return base ^ power end

-- Lua 5.4 fails on a fraction for %d, and a script that fails lets its job in.
local strict_format = string.format
function string.format(pattern, ...)
  local values, at = table.pack(...), 0
  for kind in string.gmatch(pattern, "%%[-+ #%d.]*(.)") do
    if kind ~= "%" then
      at = at + 1
      if kind:find("[diouxX]") and math.type(values[at]) == "float" then
        values[at] = math.tointeger((math.modf(values[at]))) or math.mininteger
      end
    end
  end
  return strict_format(pattern, table.unpack(values, 1, values.n))
end

local format = string.format
local function logger(level)
  return function(...) log(level, format(...)) end
end

slurm.user_msg, slurm.log = say, log
function slurm.log_user(...) say(format(...)) end
function slurm.error(text) log(-1, text) end
slurm.log_error, slurm.log_info, slurm.log_verbose = logger(-1), logger(0), logger(1)
slurm.log_debug, slurm.log_debug2, slurm.log_debug3, slurm.log_debug4 = logger(1), logger(2), logger(3), logger(4)
