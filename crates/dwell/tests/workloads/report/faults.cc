// As faults.c, under templates, operators and virtual functions.
#include <cstdio>
#include <ctime>
#include <sys/mman.h>

#define CALLED __attribute__((noipa))

namespace paging {

constexpr long PAGE = 4096;
volatile int calls;

struct Walker {
	virtual void walk(char *memory) const = 0;
};

template <typename Cell> struct Stride : Walker {
	int pages;
	explicit Stride(int pages) : pages(pages) {}

	CALLED void operator()(char *memory, int count) const
	{
		for (int page = 0; page < count; page++)
			*reinterpret_cast<volatile Cell *>(memory + page * PAGE) = 1;
		madvise(memory, count * PAGE, MADV_DONTNEED);
		calls = 1;
	}

	__attribute__((always_inline)) void again(char *memory) const { (*this)(memory, 3 * pages); }

	CALLED void walk(char *memory) const override
	{
		(*this)(memory, pages);
		again(memory);
		calls = 1;
	}
};

CALLED void visit(const Walker &walker, char *memory)
{
	walker.walk(memory);
	calls = 1;
}

} // namespace paging

int main()
{
	void *memory = mmap(nullptr, 64 * paging::PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	timespec times[2];
	for (auto &time : times) {
		paging::visit(paging::Stride<char>(7), static_cast<char *>(memory));
		paging::visit(paging::Stride<long>(19), static_cast<char *>(memory));
		clock_gettime(CLOCK_MONOTONIC, &time);
	}
	std::printf("%ld.%09ld,%ld.%09ld", times[0].tv_sec, times[0].tv_nsec, times[1].tv_sec, times[1].tv_nsec);
}
