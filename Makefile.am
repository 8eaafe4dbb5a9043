# The lists of files come from autogen.sh: run it again after adding or removing one.
include $(srcdir)/files.am

# The assembler's path lets .incbin name files from the top of the source tree.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -Wa,-I$(srcdir) $(LIBRARY_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra $(MODE_CFLAGS)
AM_LDFLAGS = $(MODE_LDFLAGS)

bin_PROGRAMS = pgtally
pgtally_SOURCES = src/main.c
pgtally_LDADD = libpgtally.a

noinst_LIBRARIES = libpgtally.a
libpgtally_a_SOURCES = $(library_files)
src/admin/page.$(OBJEXT): $(embedded_files)

examplesdir = $(docdir)/examples
dist_doc_DATA = LICENSE $(manual_files)
dist_examples_DATA = $(example_files)
dist_man_MANS = man/pgtally.1 man/pgtally.5
debian_files = $(addprefix debian/,changelog control copyright pgtally.postinst pgtally.prerm \
	pgtally.service rules source/format)
EXTRA_DIST = $(other_files) $(debian_files) Containerfile .dockerignore

if FUZZING
check_PROGRAMS = $(fuzz_programs)
LDADD = libpgtally.a
$(fuzz_programs): AM_LDFLAGS += -fsanitize=fuzzer
else
check_PROGRAMS = $(unit_programs)
TESTS = $(unit_programs)
LDADD = libpgtally.a $(CMOCKA_LIBS)
endif

# Each of these takes further arguments in ARGS.
run_python = PGTALLY=$(abs_builddir)/pgtally $(PYTHON) -B

check-local: check-integration

check-unit:
	$(MAKE) $(AM_MAKEFLAGS) check-TESTS

# The tests spend a part of their time waiting, so there is one process more than cores.
check-integration: pgtally
	$(run_python) -m pytest -q -n $$(($$(nproc) + 1)) --maxprocesses=4 $(srcdir)/test/integration \
		$(PYTEST_ARGS) $(ARGS)

bench drivers regress soak: pgtally
	$(run_python) $(srcdir)/test/$@/run.py $(ARGS)

fuzz coverage:
	+$(srcdir)/scripts/$@ $(ARGS)

# Brings doc/settings.md and pgtally(5) up to date with the table of settings.
reference: pgtally
	$(run_python) $(srcdir)/scripts/reference.py

test-programs: $(check_PROGRAMS)

.PHONY: check-unit check-integration bench drivers regress soak fuzz coverage reference test-programs

# distcheck is about the archive, so a few integration tests are enough for it.
AM_DISTCHECK_CONFIGURE_FLAGS = PYTEST_ARGS='-k test_pool_modes'

distclean-local:
	rm -rf build
