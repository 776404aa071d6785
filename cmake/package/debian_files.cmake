# CPack runs this on the staged tree, to add what Debian's policy asks of every package.
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)
set(manual ${usr}/share/doc/hblsim)

file(REMOVE ${manual}/LICENSE)
file(COPY_FILE ${manual}/NOTICE ${manual}/copyright)

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${manual}/changelog "hblsim (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Release ${CPACK_PACKAGE_VERSION}.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
execute_process(COMMAND gzip -9n ${manual}/changelog COMMAND_ERROR_IS_FATAL ANY)

file(WRITE ${usr}/share/lintian/overrides/hblsim [[
# CPack insists on it. It is harmless: ldconfig does not look in usr/lib/hblsim.
hblsim: maintscript-calls-ldconfig *
]])

# Whatever the builder's umask.
execute_process(COMMAND chmod -R u+w,go=rX ${usr} COMMAND_ERROR_IS_FATAL ANY)
