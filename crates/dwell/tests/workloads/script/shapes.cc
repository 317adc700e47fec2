// Spins in templates, operators, lambdas and virtual functions.
#include <algorithm>
#include <ctime>
#include <map>
#include <string>
#include <vector>

namespace geometry {

struct Shape {
	virtual long area(int scale) const = 0;
};

template <typename Length> struct Strip : Shape {
	std::vector<Length> lengths = std::vector<Length>(2000);

	__attribute__((noinline)) long area(int scale) const override
	{
		auto copy = lengths;
		for (auto &length : copy)
			length = scale = scale * 31 % 1009 + 1;
		std::sort(copy.begin(), copy.end(), [](Length a, Length b) { return a > b; });
		return copy.front();
	}
};

} // namespace geometry

int main()
{
	geometry::Strip<long> strip;
	std::map<std::string, long> areas;
	for (int scale = 0; std::clock() < CLOCKS_PER_SEC / 12; scale++)
		areas[std::to_string(scale)] = strip.area(scale);
	return areas.empty();
}
